// tileir.runtime._native. Its interface is described in ../_native.pyi.
#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "call_reader.h"
#include "cuda_launcher.h"
#include "host_launcher.h"
#include "target_limits.h"
#include "warm_launches.h"

using namespace tileir;

namespace {

template <typename Value>
Value field(nb::handle object, const char* name) {
  return nb::cast<Value>(object.attr(name));
}

void import_limits() {
  const nb::module_ target = nb::module_::import_("tileir.targets");
  limits = {field<int>(target, "MAX_RANK"),
            field<int64_t>(target, "MAX_EXTENT"),
            field<int64_t>(target, "MAX_BLOCKS"),
            field<Grid>(target, "MAX_GRID"),
            field<int64_t>(target, "TMA_MAX_EXTENT"),
            field<int64_t>(target, "TMA_MAX_STRIDE"),
            field<int>(nb::module_::import_("tileir.launch_plan"), "STATUS_WORDS")};
  if (limits.rank > kRankCapacity) throw std::length_error("target.MAX_RANK exceeds the launcher's kRankCapacity");
  set_elements(field<nb::dict>(nb::module_::import_("tileir.arrays"), "DLPACK_ELEMENTS"));
}

Plan read_plan(nb::handle plan) {
  static const std::map<std::string, Step::Op> kOps = {
      {"const", Step::kConst}, {"add", Step::kAdd}, {"mul", Step::kMul},     {"min", Step::kMin},
      {"max", Step::kMax},     {"div", Step::kDiv}, {"shift", Step::kShift}, {"multiplier", Step::kMultiplier}};
  static const std::map<std::string, Sums> kSums = {{"f32", Sums::kF32}, {"f16", Sums::kF16}, {"bf16", Sums::kBf16}};
  Plan result{field<int>(plan, "threads"),
              field<int>(plan, "shared_bytes"),
              field<bool>(plan, "persistent"),
              field<int>(plan, "cluster"),
              field<int>(plan, "cluster_axis"),
              field<bool>(plan, "pairs_any_grid"),
              field<bool>(plan, "starts_early"),
              {},
              {}};
  if (result.cluster < 1) refuse_launch("the launch plan has a cluster of %d blocks", result.cluster);
  if (result.cluster_axis < 0 || result.cluster_axis > 2)
    refuse_launch("the launch plan has its clusters along axis %d, and a grid has three", result.cluster_axis);
  for (nb::handle step : plan.attr("derived"))
    result.derived.push_back(
        {kOps.at(field<std::string>(step, "op")), field<int64_t>(step, "a"), field<int64_t>(step, "b")});
  using Ints = std::vector<int>;
  for (nb::handle map : plan.attr("tensor_maps"))
    result.tensor_maps.push_back({field<int>(map, "itemsize"), field<int>(map, "base"), field<Ints>(map, "extents"),
                                  field<Ints>(map, "strides"), field<Ints>(map, "box"), field<int>(map, "swizzle"),
                                  field<Ints>(map, "steps"), field<Ints>(map, "lower"), field<Ints>(map, "upper"),
                                  field<bool>(map, "adds") ? kSums.at(field<std::string>(map, "element"))
                                                           : Sums::kNone});
  return result;
}

checker::Program read_program(nb::handle plan) {
  checker::Program program;
  for (nb::handle site : plan.attr("sites"))
    program.lines.push_back(field<std::string>(site, "file") + ":" + std::to_string(field<int>(site, "line")));
  for (nb::handle buffer : plan.attr("buffers")) {
    const auto number = [&](const char* name) { return field<int64_t>(buffer, name); };
    program.buffers.push_back({field<std::string>(buffer, "name"), number("offset"), number("size"), number("stages"),
                               number("stage_bytes"), field<checker::Ints>(buffer, "shape"),
                               field<checker::Ints>(buffer, "padded"), number("itemsize"), number("inner"),
                               number("panel"), number("panel_bytes"), number("swizzle")});
  }
  return program;
}

void launch_checked(HostLauncher& self, const Grid& grid, const Arguments& arguments, nb::handle plan, nb::list named) {
  std::vector<checker::NamedArray> arrays;
  for (nb::handle entry : named) {
    const nb::object array = entry[1];
    arrays.push_back({nb::cast<std::string>(entry[0]), field<int64_t>(array, "address"),
                      field<int64_t>(array.attr("dtype"), "itemsize"), field<checker::Ints>(array, "shape"),
                      field<checker::Ints>(array, "strides"), nb::cast<bool>(entry[2])});
  }
  self.check(grid, arguments.slots, arguments.tables, read_program(plan), std::move(arrays));
}

void read_leaves(Arguments* self, nb::sequence leaves, nb::handle fine) {
  Arguments arguments;
  for (nb::handle leaf : leaves) {
    const int is_fine = PySequence_Contains(fine.ptr(), nb::int_(arguments.facts.size()).ptr());
    if (is_fine < 0) throw nb::python_error();
    if (add_scalar(arguments, leaf, is_fine)) continue;
    if (!PyTuple_Check(leaf.ptr())) {
      arguments.add_array(read_array(leaf));
      continue;
    }
    Members members;
    const auto add_member = [&](nb::handle member) { return members.add(read_array(member)); };
    if (!std::ranges::all_of(items_of(leaf), add_member) || !arguments.add_list(members))
      refuse_launch("a list must have arrays of one element, rank and device");
  }
  new (self) Arguments(std::move(arguments));
}

void raise_as_tile_error(const std::exception_ptr& thrown, void*) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Failure& failure) {
    const nb::object type = nb::module_::import_("tileir.errors").attr(failure.error);
    const std::string& text = failure.message;
    PyErr_SetObject(type.ptr(), type(nb::steal(PyUnicode_DecodeUTF8(text.data(), text.size(), "replace"))).ptr());
  }
}

// `function(grid, *args, **constants)`, whose `self` is a `WarmLaunches` and what to call when that declines. It is
// written against Python's own API, since a Python closure and nanobind's dispatch would be a tenth of a launch.
PyObject* launch_warm_or_cold(PyObject* self, PyObject* const* values, Py_ssize_t count, PyObject* names) {
  try {
    if (count < 1) throw nb::type_error("a launch needs a grid");
    const Values keywords = names ? items_of(names) : Values();
    WarmLaunches& warm = *nb::inst_ptr<WarmLaunches>(PyTuple_GET_ITEM(self, 0));
    if (warm.launch_values(values[0], {values + 1, values + count}, keywords, {values + count, keywords.size()}))
      Py_RETURN_NONE;
    const nb::tuple args = nb::steal<nb::tuple>(PyTuple_New(count - 1));
    if (!args.is_valid()) throw nb::python_error();
    for (Py_ssize_t i = 1; i < count; ++i) PyTuple_SET_ITEM(args.ptr(), i - 1, Py_NewRef(values[i]));
    nb::dict constants;
    for (size_t i = 0; i < keywords.size(); ++i) constants[nb::handle(keywords[i])] = nb::handle(values[count + i]);
    return PyObject_CallFunctionObjArgs(PyTuple_GET_ITEM(self, 1), values[0], args.ptr(), constants.ptr(), nullptr);
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const Failure&) {
    raise_as_tile_error(std::current_exception(), nullptr);
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
  return nullptr;
}

nb::object warm_or(nb::handle_t<WarmLaunches> warm, nb::callable cold) {
  static PyMethodDef definition{"launch", reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(launch_warm_or_cold)),
                                METH_FASTCALL | METH_KEYWORDS, nullptr};
  return nb::steal(PyCFunction_New(&definition, nb::make_tuple(warm, cold).ptr()));
}

// A method `(self, grid)` for any class, which gives `self._launch_on_grid` with the grid as its first argument. It
// spares each launch a Python frame.
nb::object grid_subscript() {
  constexpr PyCFunction subscript = [](PyObject* self, PyObject* grid) -> PyObject* {
    static PyObject* const kLaunch = PyUnicode_InternFromString("_launch_on_grid");
    const nb::object launch = nb::steal(PyObject_GetAttr(self, kLaunch));
    return launch ? PyMethod_New(launch.ptr(), grid) : nullptr;  // the cheapest partial application
  };
  static PyMethodDef definition{"__getitem__", subscript, METH_O, "__getitem__($self, grid, /)\n--\n\n"};
  return nb::steal(PyDescr_NewMethod(&PyBaseObject_Type, &definition));
}

void bind_arguments(nb::module_& module) {
  nb::class_<Facts>(module, "Facts")
      .def_ro("align", &Facts::align)
      .def_ro("unit_axis", &Facts::unit_axis)
      .def_ro("whole_vectors", &Facts::whole_vectors)
      .def_ro("merges", &Facts::merges)
      .def_ro("forward", &Facts::forward)
      .def_ro("nonempty", &Facts::nonempty)
      .def_ro("small", &Facts::small);
  nb::class_<Reading>(module, "Reading");
  nb::class_<Arguments>(module, "Arguments")
      .def("__init__", read_leaves)
      .def_ro("slots", &Arguments::slots)
      .def_ro("facts", &Arguments::facts)
      .def_ro("overlaps", &Arguments::overlaps)
      .def_prop_ro("key", [](const Arguments& self) {
        std::string key;
        self.append_key(key);
        return nb::bytes(key.data(), key.size());
      });
}

// Guards refer to a kernel's globals and closure, which may refer to the kernel. The collector must see that cycle.
template <typename Holder>
nb::type_slots collected() {
  constexpr traverseproc traverse = [](PyObject* self, visitproc visit, void* arg) {
    Py_VISIT(Py_TYPE(self));
    return nb::inst_ready(self) ? nb::inst_ptr<Holder>(self)->traverse(visit, arg) : 0;
  };
  static const PyType_Slot slots[] = {{Py_tp_traverse, reinterpret_cast<void*>(traverse)}, {0, nullptr}};
  return nb::type_slots(slots);
}

void bind_guards(nb::module_& module) {
  nb::class_<Guards>(module, "Guards", collected<Guards>())
      .def(nb::init<>())
      .def("add_entry", &Guards::add_entry, nb::arg(), nb::arg().none(), nb::arg().none())
      .def("add_absence", &Guards::add_absence, nb::arg(), nb::arg().none())
      .def("add_attribute", &Guards::add_attribute, nb::arg(), nb::arg(), nb::arg().none())
      .def("add_contents", &Guards::add_contents)
      .def("add_result", &Guards::add_result, nb::arg(), nb::arg().none())
      .def("hold", &Guards::hold);
}

void bind_launchers(nb::module_& module) {
  nb::class_<Launcher>(module, "Launcher")
      .def("launch", [](Launcher& self, const Grid& grid, const Arguments& arguments, uintptr_t stream) {
        Slots slots = arguments.slots;
        self.launch(grid, slots, arguments.tables, stream);
      });
  nb::class_<HostLauncher, Launcher>(module, "HostLauncher")
      .def(
          "__init__",
          [](HostLauncher* self, nb::handle plan, uintptr_t entry, nb::handle code, nb::callable report) {
            new (self) HostLauncher(read_plan(plan), entry, nb::borrow(code), std::move(report));
          },
          nb::arg(), nb::arg(), nb::arg().none(), nb::arg())
      .def("check", launch_checked);
  nb::class_<CudaLauncher, Launcher>(module, "CudaLauncher")
      .def("tag_by_caller", &CudaLauncher::tag_by_caller)
      .def("__init__", [](CudaLauncher* self, nb::handle plan, uintptr_t context, uintptr_t function, int sm_count,
                          uintptr_t status, int64_t tag) {
        new (self)
            CudaLauncher(read_plan(plan), reinterpret_cast<cuda::Handle>(context),
                         reinterpret_cast<cuda::Handle>(function), sm_count, {reinterpret_cast<int64_t*>(status), tag});
      });
  nb::class_<WarmLaunches>(module, "WarmLaunches", collected<WarmLaunches>())
      .def(nb::init<nb::object, std::optional<uintptr_t>, nb::callable>(), nb::arg(), nb::arg().none(), nb::arg())
      .def("launch", &WarmLaunches::launch, nb::arg().none(), nb::arg(), nb::arg(),
           nb::arg("known").none() = nb::none())
      .def("or_else", warm_or)
      .def("key_of", &WarmLaunches::key_of)
      .def("remember", &WarmLaunches::remember, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
           nb::arg().none())
      .def_static("is_plain_constant", &WarmLaunches::is_plain_constant, nb::arg().none());
}

}  // namespace

NB_MODULE(_native, module) {
  nb::set_leak_warnings(false);  // kernels are module globals, and often outlive this module
  nb::register_exception_translator(raise_as_tile_error);
  import_limits();
  bind_arguments(module);
  bind_guards(module);
  bind_launchers(module);
  module.attr("bind_grid") = grid_subscript();
  module.def("read_grid", read_grid, nb::arg().none());
  module.def("op_signature", op_signature, nb::arg(), nb::arg().none());
  module.def("hold_tensor", hold_tensor, nb::arg().none());
  module.def("host_threads", model::host_threads);
  module.def("model_symbols", model::symbols);
}
