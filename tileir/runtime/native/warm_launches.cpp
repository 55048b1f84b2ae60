#include "warm_launches.h"

#include "failure.h"

namespace tileir {
namespace {

template <typename Value>
void append(std::string& key, char tag, Value value) {
  key.push_back(tag);
  key.append(reinterpret_cast<const char*>(&value), sizeof value);
}

bool append_constant(std::string& key, nb::handle value, int depth = 0) {
  PyObject* object = value.ptr();
  if (PyLong_CheckExact(object)) {
    int overflow;
    append(key, 'i', PyLong_AsLongLongAndOverflow(object, &overflow));
    return !overflow;
  }
  if (PyUnicode_CheckExact(object)) {
    Py_ssize_t size;
    const char* text = PyUnicode_AsUTF8AndSize(object, &size);
    if (!text) return PyErr_Clear(), false;
    append(key, 's', size);
    key.append(text, size);
  } else if (PyFloat_CheckExact(object)) {
    append(key, 'f', PyFloat_AS_DOUBLE(object));
  } else if (object == Py_None || PyBool_Check(object) || element_index(value) >= 0) {
    append(key, 'o', object);  // these live for ever, so their addresses name them
  } else if (PyTuple_CheckExact(object) && depth < 4) {
    append(key, 't', PyTuple_GET_SIZE(object));
    for (nb::handle item : nb::borrow<nb::tuple>(value))
      if (!append_constant(key, item, depth + 1)) return false;
  } else {
    return false;
  }
  return true;
}

bool is_list(nb::handle value) { return PyList_CheckExact(value.ptr()) || PyTuple_CheckExact(value.ptr()); }

// Tells autograd of the writes. Every torch that has DLPack's exchange API takes a tuple here, and skips inference
// tensors.
void bump_versions(nb::tuple args, const std::vector<size_t>& places) {
  static PyObject* increment_version = nullptr;  // a static's own lock must not be held across an import
  if (!increment_version)
    increment_version = nb::getattr(nb::module_::import_("torch").attr("_C"), "_increment_version").release().ptr();
  nb::list written;
  for (size_t place : places) {
    const nb::handle arg = PyTuple_GET_ITEM(args.ptr(), place);
    is_list(arg) ? written.extend(arg) : written.append(arg);
  }
  const nb::tuple tensors(written);
  if (!nb::steal(PyObject_CallOneArg(increment_version, tensors.ptr())).is_valid()) throw nb::python_error();
}

}  // namespace

bool WarmLaunches::is_plain_constant(nb::handle value) {
  std::string key;
  return append_constant(key, value);
}

int WarmLaunches::traverse(visitproc visit, void* arg) const {
  for (const auto& [key, entry] : entries_) Py_VISIT(entry->guards_owner.ptr());
  return 0;
}

bool WarmLaunches::read_array(Call& call, nb::handle value, StridedArray& array) const {
  if (!value.type().is(array_type_)) return (call.framework = read_torch_tensor(value, array));
  array = tileir::read_array(value);
  return true;
}

bool WarmLaunches::read_list(Call& call, nb::handle list) const {
  const nb::tuple items(list);  // another thread may change a list
  std::vector<StridedArray> members(items.size());
  size_t own = 0;
  for (size_t i = 0; i < members.size(); ++i) {
    const nb::handle item = PyTuple_GET_ITEM(items.ptr(), i);
    own += item.type().is(array_type_);
    if (!read_array(call, item, members[i])) return false;
  }
  call.key.push_back(own ? 'D' : 'A');
  return (own == 0 || own == members.size()) && call.arguments.add_list(members);
}

bool WarmLaunches::read(Call& call, nb::tuple args, nb::dict constants) const {
  call.key.reserve(256);
  for (nb::handle arg : args) {
    call.key.push_back(arg.is_none() ? 'n' : arg.type().is(array_type_) ? 'd' : 'a');
    if (arg.is_none() || add_scalar(call.arguments, arg, false)) continue;
    if (is_list(arg)) {
      if (!read_list(call, arg)) return false;
    } else {
      StridedArray array;
      if (!read_array(call, arg, array)) return false;
      call.arguments.add_array(array);
    }
    call.device = call.arguments.facts.back().device;
  }
  call.key.push_back(';');
  call.arguments.append_key(call.key);
  for (auto [name, value] : constants)
    if (!append_constant(call.key, name) || !append_constant(call.key, value)) return false;
  return true;
}

bool WarmLaunches::launch(nb::handle grid, nb::tuple args, nb::dict constants) {
  Call call;
  if (entries_.empty() || !read(call, args, constants)) return false;
  const auto found = entries_.find(call.key);
  if (found == entries_.end()) return false;
  const std::shared_ptr<const Entry> entry = found->second;  // another thread may replace it while this one launches
  if (entry->launcher->has_failure() || (entry->guards && !entry->guards->hold())) return false;
  if (call.device == kHost && nb::cast<bool>(is_checking_())) return false;
  if (call.framework && is_torch_tracing()) return false;
  void* stream = reinterpret_cast<void*>(stream_.value_or(0));
  if (!stream_ && call.framework && call.device != kHost &&
      call.framework->current_stream(dlpack::kCuda, call.device, &stream) != 0)
    throw nb::python_error();
  const Grid extents = read_grid(grid);
  if (!entry->written_tensors.empty() && extents[0] && extents[1] && extents[2])
    bump_versions(args, entry->written_tensors);
  entry->launcher->launch(extents, std::move(call.arguments.slots), call.arguments.tables,
                          reinterpret_cast<uintptr_t>(stream));
  return true;
}

void WarmLaunches::remember(nb::tuple args, nb::dict constants, const Arguments& packed, nb::object launcher,
                            nb::handle written, nb::object guards) {
  Call call;
  if (!read(call, args, constants) || call.arguments.slots != packed.slots) return;
  if (call.arguments.tables.words != packed.tables.words) return;
  std::string ours, theirs;
  call.arguments.append_key(ours);
  packed.append_key(theirs);
  if (ours != theirs) return;
  const Guards* checks = guards.is_none() ? nullptr : nb::cast<Guards*>(guards);
  Entry entry{launcher, guards, nb::cast<Launcher*>(launcher), checks, {}};
  for (size_t place = 0, leaf = 0; place < args.size(); ++place) {
    const nb::handle arg = PyTuple_GET_ITEM(args.ptr(), place);
    if (arg.is_none()) continue;
    const int is_written = PySequence_Contains(written.ptr(), nb::int_(leaf).ptr());
    if (is_written < 0) throw nb::python_error();
    const Facts::Kind kind = packed.facts[leaf].kind;
    if (is_written && (kind == Facts::kArray || kind == Facts::kList)) {
      const nb::object first = kind == Facts::kList ? nb::object(arg[0]) : nb::borrow(arg);
      if (!first.type().is(array_type_)) entry.written_tensors.push_back(place);
    }
    ++leaf;
  }
  // Dropping the old entry can run Python, so it goes only once the table is whole again.
  const auto old = std::exchange(entries_[call.key], std::make_shared<const Entry>(std::move(entry)));
}

}  // namespace tileir
