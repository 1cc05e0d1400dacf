use tally::sums::add;

#[test]
fn adds() {
    assert_eq!(add(2, 3), 5);
}

#[test]
fn adds_zero() {
    assert_eq!(add(2, 0), 2);
}

#[test]
fn already_fails() {
    assert_eq!(1, 2);
}

#[test]
#[ignore]
fn is_skipped() {}
