#[test]
fn sees_env() {
    assert_eq!(std::env::var("TALLY").unwrap(), "a=b");
}

#[test]
fn starts_clean() {
    for path in ["litter".into(), std::env::temp_dir().join("litter")] {
        std::fs::File::options().write(true).create_new(true).open(path).unwrap();
    }
}
