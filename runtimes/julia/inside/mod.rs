pub struct Julia;
impl crate::runtime::Runtime for Julia {
    fn is_machinery(&self, _: &crate::modules::Module) -> bool {
        false
    }
    fn module_ready(&self, _: &'static crate::modules::Module) {}
}
