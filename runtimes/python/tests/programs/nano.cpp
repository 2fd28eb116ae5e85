// `keeps` keeps a reference to its argument, and `lends` gives it back.
#include <nanobind/nanobind.h>

NB_MODULE(nano, module) {
    module.def("keeps", [](nanobind::handle item) { item.inc_ref(); });
    module.def("lends", [](nanobind::object item) { return item; });
}
