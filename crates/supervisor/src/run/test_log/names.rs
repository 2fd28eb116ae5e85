//! Whether a function on a stack is that of a test.

pub fn is_named_in(function: &str, test: &str) -> bool {
    match function.split_once("::") {
        Some((_crate, path)) => is_rust_test(path, test),
        None => is_java_test(function, test),
    }
}

/// The function may also be a closure or an item within the test's.
fn is_rust_test(path: &str, test: &str) -> bool {
    path.strip_prefix(test).is_some_and(|rest| rest.is_empty() || rest.starts_with("::"))
}

/// Java names a method's lambda `Class.lambda$method$3`. A name of one word may be any helper's.
fn is_java_test(function: &str, test: &str) -> bool {
    let is_telling = |word: &&str| *word != "lambda" && !word.bytes().all(|byte| byte.is_ascii_digit());
    let parts: Vec<_> = words(function).filter(is_telling).collect();
    function.contains('.') && parts.len() > 1 && parts.iter().all(|part| words(test).any(|word| word == *part))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_')
}

#[cfg(test)]
mod tests {
    use super::is_named_in;

    #[test]
    fn a_rust_test_is_named_by_its_path_in_the_crate() {
        assert!(is_named_in("ring::tests::grows", "tests::grows"));
        assert!(is_named_in("ring::tests::grows::{{closure}}", "tests::grows"));
        assert!(!is_named_in("ring::tests::grows_twice", "tests::grows"));
        assert!(!is_named_in("ring::other::tests::grows", "tests::grows"));
    }

    #[test]
    fn a_java_test_is_named_by_its_class_and_method() {
        assert!(is_named_in("shop.TillTest.lambda$adds$3", "shop.TillTest.adds[2]"));
        assert!(!is_named_in("shop.TillTest.opens", "shop.TillTest.adds[2]"));
    }

    #[test]
    fn a_helper_is_not_taken_for_a_test_that_mentions_it() {
        assert!(!is_named_in("read", "a gauge can be read"));
        assert!(!is_named_in("macro expansion", "macro expansion works"));
    }
}
