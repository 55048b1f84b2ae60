// Whether a torch tensor is a lazily negated view, which DLPack does not show.
#pragma once

#include <dlfcn.h>

#include <optional>

#include "direct_calls.h"

namespace tileir {

// `Tensor.is_neg` drops the GIL, which would be a fifth of a launch and lets any other thread hold it up.
// So the C++ function behind it is called where torch exports one.
class NegationTest {
 public:
  NegationTest() = default;
  explicit NegationTest(nb::handle tensor_type) : method_(tensor_type, "is_neg") {
    const nb::object address = nb::getattr(tensor_type, "_cdata", nb::none());
    void* const library = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
    if (!library || !Py_IS_TYPE(address.ptr(), &PyGetSetDescr_Type)) return;
    address_ = reinterpret_cast<PyGetSetDescrObject*>(address.ptr())->d_getset;
    has_mode_.emplace(nb::module_::import_("torch").attr("_C"), "_is_torch_function_mode_enabled");
    function_ = reinterpret_cast<Function>(dlsym(library, "_ZN2at6native6is_negERKNS_6TensorE"));
  }

  // `tensor` must be of that type. True too if the test has raised.
  bool may_be_negated(nb::handle tensor) const {
    if (!function_ || (*has_mode_)().ptr() != Py_False) return method_(tensor).ptr() != Py_False;
    const nb::object address = nb::steal(address_->get(tensor.ptr(), address_->closure));
    const void* const implementation = address ? PyLong_AsVoidPtr(address.ptr()) : nullptr;
    return !implementation || function_(&implementation);
  }

 private:
  // `at::native::is_neg(const at::Tensor&)`. An `at::Tensor` is one pointer, which `_cdata` gives.
  using Function = bool (*)(const void* const*);

  DirectMethod method_;
  std::optional<DirectFunction<METH_NOARGS>> has_mode_;  // which could answer for `_cdata` with any number
  const PyGetSetDef* address_ = nullptr;
  Function function_ = nullptr;
};

}  // namespace tileir
