export function add(a: number, b: number): number {
  return a + b;
}

export function double(a: number): number {
  return a * 2;
}
