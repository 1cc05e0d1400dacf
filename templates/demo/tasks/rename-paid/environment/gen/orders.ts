export const fields = ["id", "paid"];
