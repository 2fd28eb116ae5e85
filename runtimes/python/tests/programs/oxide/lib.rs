//! `keeps` keeps a reference to its argument, and `lends` gives it back.

use pyo3::prelude::*;

#[pyfunction]
fn keeps(item: Py<PyAny>) {
    std::mem::forget(item);
}

#[pyfunction]
fn lends(item: Py<PyAny>) -> Py<PyAny> {
    item
}

#[pymodule]
fn oxide(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(keeps, module)?)?;
    module.add_function(wrap_pyfunction!(lends, module)?)
}
