export const fields = ["id", "total"];
