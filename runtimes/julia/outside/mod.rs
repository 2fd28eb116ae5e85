pub struct Julia;
impl crate::runtime::Runtime for Julia {
    fn name(&self) -> &'static str {
        "julia"
    }
}
