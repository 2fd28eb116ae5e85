pub struct Python;
impl crate::runtime::Runtime for Python {
    fn name(&self) -> &'static str {
        "python"
    }
}
