pub fn add(a: i32, b: i32) -> i32 {
    return a + b;
}

/// ```
/// assert_eq!(tally::sums::double(4), 8);
/// ```
pub fn double(a: i32) -> i32 {
    a * 2
}
