#include <node_api.h>

#include "faulty.h"

static napi_value call(napi_env env, napi_callback_info info) {
    napi_value arguments[2], result;
    size_t count = 2;
    int action = 0;
    double address = 0;
    napi_get_cb_info(env, info, &count, arguments, NULL, NULL);
    napi_get_value_int32(env, arguments[0], &action);
    napi_get_value_double(env, arguments[1], &address);
    napi_create_double(env, act(action, address), &result);
    return result;
}

NAPI_MODULE_INIT() {
    napi_property_descriptor property = {"call", 0, call};
    napi_define_properties(env, exports, 1, &property);
    return exports;
}
