// Keeps a reference to its argument.
#include <pybind11/pybind11.h>

PYBIND11_MODULE(bound, module) {
    module.def("keeps", [](pybind11::handle item) { item.inc_ref(); });
}
