pub mod sums;

pub fn shout(text: &str) -> String {
    text.to_uppercase()
}

#[test]
fn shouts() {
    assert_eq!(shout("a"), "A");
}
