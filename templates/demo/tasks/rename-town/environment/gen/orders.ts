export const fields = ["id", "town"];
