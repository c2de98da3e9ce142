#include "ucx/entry.h"

// What UCX finds in UCX_PLUGIN_PATH. It wants the file name that ends as its own does, so there are
// several copies of this, and one of the library behind them.

extern "C" int ucs_module_global_init() {
  gangway_join_ucx();
  return 0;
}
