// The one exception of the native code. It becomes a `TileError` on its way into Python.
#pragma once

#include <cstdarg>
#include <cstdio>
#include <string>

namespace tileir {

struct Failure {
  const char* error;  // the name of a class in tileir.errors
  std::string message;
  int site = -1;  // an index into LaunchPlan.sites
};

inline std::string vformat(const char* pattern, va_list values) {
  char text[512];
  std::vsnprintf(text, sizeof text, pattern, values);
  return text;
}

[[gnu::format(printf, 1, 2)]] inline std::string format(const char* pattern, ...) {
  va_list values;
  va_start(values, pattern);
  std::string text = vformat(pattern, values);
  va_end(values);
  return text;
}

[[noreturn, gnu::format(printf, 1, 2)]] inline void refuse_launch(const char* pattern, ...) {
  va_list values;
  va_start(values, pattern);
  std::string text = vformat(pattern, values);
  va_end(values);
  throw Failure{"LaunchError", std::move(text)};
}

}  // namespace tileir
