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

}  // namespace

bool WarmLaunches::is_plain_constant(nb::handle value) {
  std::string key;
  return append_constant(key, value);
}

bool WarmLaunches::read(Call& call, nb::tuple args, nb::dict constants) const {
  call.key.reserve(256);
  for (nb::handle arg : args) {
    call.key.push_back(arg.is_none() ? 'n' : 'a');
    if (arg.is_none() || add_scalar(call.arguments, arg, false)) continue;
    if (arg.type().is(array_type_))
      add_array(call.arguments, arg);
    else if (!(call.framework = add_torch_tensor(call.arguments, arg)))
      return false;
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
  if (found == entries_.end() || found->second.launcher->has_failure()) return false;
  if (call.device == kHost && nb::cast<bool>(is_checking_())) return false;
  if (call.framework && is_torch_tracing()) return false;
  void* stream = reinterpret_cast<void*>(stream_.value_or(0));
  if (!stream_ && call.framework && call.device != kHost &&
      call.framework->current_stream(dlpack::kCuda, call.device, &stream) != 0)
    throw nb::python_error();
  found->second.launcher->launch(read_grid(grid), std::move(call.arguments.slots), reinterpret_cast<uintptr_t>(stream));
  return true;
}

void WarmLaunches::remember(nb::tuple args, nb::dict constants, const Arguments& packed, nb::object launcher) {
  Call call;
  if (!read(call, args, constants) || call.arguments.slots != packed.slots) return;
  std::string ours, theirs;
  call.arguments.append_key(ours);
  packed.append_key(theirs);
  if (ours == theirs) entries_.try_emplace(call.key, Entry{launcher, nb::cast<Launcher*>(launcher)});
}

}  // namespace tileir
