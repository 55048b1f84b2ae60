#include "warm_launches.h"

#include <algorithm>

#include "failure.h"

namespace tileir {
namespace {

bool is_list(nb::handle value) { return PyList_CheckExact(value.ptr()) || PyTuple_CheckExact(value.ptr()); }

class Call final : public CallReader {
 public:
  using CallReader::CallReader;

  bool read(nb::tuple args, nb::dict constants, const Reading* known = nullptr) {
    tensors_.reserve(8);
    for (nb::handle arg : args) {
      if (known && read_again(*known, arg)) continue;
      if (arg.is_none() || add_scalar(arguments, arg, false))
        key.push_back(arg.is_none() ? 'n' : '#');
      else if (!(is_list(arg) ? read_list(arg) : read_array_or_view(arg)))
        return false;
    }
    key.push_back(';');
    arguments.append_key(key);
    for (auto [name, value] : constants)
      if (!append_constant(key, name) || !append_constant(key, value)) return false;
    return true;
  }

  // Tells autograd of the writes. Every torch that has DLPack's exchange API takes a tuple here, and skips inference
  // tensors.
  void bump_versions(const std::vector<bool>& is_written) const {
    const auto count = std::ranges::count_if(tensors_, [&](const auto& found) { return is_written[found.first]; });
    if (!count) return;
    const nb::object tensors = nb::steal(PyTuple_New(count));
    if (!tensors.is_valid()) throw nb::python_error();
    for (Py_ssize_t place = 0; const auto& [leaf, tensor] : tensors_)
      if (is_written[leaf]) PyTuple_SET_ITEM(tensors.ptr(), place++, tensor.inc_ref().ptr());
    static PyObject* increment_version = nullptr;  // a static's own lock must not be held across an import
    if (!increment_version)
      increment_version = nb::getattr(nb::module_::import_("torch").attr("_C"), "_increment_version").release().ptr();
    if (!nb::steal(PyObject_CallOneArg(increment_version, tensors.ptr())).is_valid()) throw nb::python_error();
  }

  Arguments arguments;
  int device = kHost;

 private:
  void note(const StridedArray& array, nb::handle tensor) {
    device = array.device;
    if (tensor) tensors_.emplace_back(arguments.facts.size(), nb::borrow(tensor));
  }

  bool add_array(const StridedArray& array, nb::handle tensor) override {
    note(array, tensor);
    arguments.add_array(array);
    return true;
  }

  void add_number(nb::handle number) override { add_scalar(arguments, number, true); }

  bool read_list(nb::handle list) {
    const nb::tuple items(list);  // another thread may change a list
    std::vector<StridedArray> members(items.size());
    for (size_t i = 0; i < members.size(); ++i) {
      nb::handle tensor;
      if (!read_array(PyTuple_GET_ITEM(items.ptr(), i), members[i], tensor)) return false;
      note(members[i], tensor);
    }
    key.push_back('l');
    return arguments.add_list(members);
  }

  std::vector<std::pair<size_t, nb::object>> tensors_;  // each with the index of its leaf
};

}  // namespace

bool WarmLaunches::is_plain_constant(nb::handle value) {
  std::string key;
  return CallReader::append_constant(key, value);
}

int WarmLaunches::traverse(visitproc visit, void* arg) const {
  for (const auto& [key, entry] : entries_) {
    Py_VISIT(entry->guards_owner.ptr());
    Py_VISIT(entry->named.ptr());
  }
  return 0;
}

bool WarmLaunches::launch(nb::handle grid, nb::tuple args, nb::dict constants, const Reading* known) {
  if (entries_.empty()) return false;
  Call call(array_type_, {});
  if (!call.read(args, constants, known)) return false;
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
  if (extents[0] && extents[1] && extents[2]) call.bump_versions(entry->is_written);
  entry->launcher->launch(extents, std::move(call.arguments.slots), call.arguments.tables,
                          reinterpret_cast<uintptr_t>(stream));
  return true;
}

nb::object WarmLaunches::key_of(nb::tuple args, nb::dict constants) const {
  Call call(array_type_, {});
  return call.read(args, constants) ? nb::object(nb::bytes(call.key.data(), call.key.size())) : nb::none();
}

void WarmLaunches::remember(nb::bytes key, nb::tuple args, nb::dict constants, const Arguments& packed,
                            nb::object launcher, nb::handle written, nb::object guards) {
  nb::list named;
  Call call(array_type_, named);
  if (!call.read(args, constants) || call.arguments.slots != packed.slots) return;
  if (call.arguments.tables.words != packed.tables.words) return;
  if (call.key != std::string_view(key.c_str(), key.size())) return;
  std::string ours, theirs;
  call.arguments.append_key(ours);
  packed.append_key(theirs);
  if (ours != theirs) return;
  const Guards* checks = guards.is_none() ? nullptr : nb::cast<Guards*>(guards);
  Entry entry{launcher, guards, named, nb::cast<Launcher*>(launcher), checks, {}};
  for (size_t leaf = 0; leaf < packed.facts.size(); ++leaf) {
    const int is_written = PySequence_Contains(written.ptr(), nb::int_(leaf).ptr());
    if (is_written < 0) throw nb::python_error();
    entry.is_written.push_back(is_written);
  }
  // Dropping the old entry can run Python, so it goes only once the table is whole again.
  const auto old = std::exchange(entries_[call.key], std::make_shared<const Entry>(std::move(entry)));
}

}  // namespace tileir
