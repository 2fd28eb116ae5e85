pub struct Jvm;
impl crate::runtime::Runtime for Jvm {
    fn name(&self) -> &'static str {
        "jvm"
    }
}
