/* An add-on whose functions do as they are told, right or wrong. */
#include <node_api.h>
#include <stdlib.h>

static napi_value argument(napi_env env, napi_callback_info info, size_t place) {
    size_t count = 2;
    napi_value values[2];
    napi_get_cb_info(env, info, &count, values, NULL, NULL);
    return values[place];
}

static napi_value fill(napi_env env, napi_callback_info info) {
    volatile char *bytes;
    int32_t length;
    napi_get_buffer_info(env, argument(env, info, 0), (void **)&bytes, NULL);
    napi_get_value_int32(env, argument(env, info, 1), &length);
    for (int i = 0; i < length; i++) bytes[i] = 1; /* @access:overrun */
    return NULL;
}

static char *kept;

static napi_value keep(napi_env env, napi_callback_info info) {
    napi_get_arraybuffer_info(env, argument(env, info, 0), (void **)&kept, NULL);
    return NULL;
}

static napi_value first_kept(napi_env env, napi_callback_info info) {
    napi_value result;
    napi_create_int32(env, kept[0], &result); /* @access:kept */
    return result;
}

static napi_value lend(napi_env env, napi_callback_info info) {
    napi_value buffer;
    kept = calloc(256, 1); /* @alloc:external */
    napi_create_external_buffer(env, 256, kept, NULL, NULL, &buffer);
    return buffer;
}

static napi_value take_back(napi_env env, napi_callback_info info) {
    free(kept); /* @free:external */
    return NULL;
}

static napi_value construct(napi_env env, napi_callback_info info) { return NULL; }

static napi_value attach(napi_env env, napi_callback_info info) {
    napi_wrap(env, argument(env, info, 0), malloc(24), NULL, NULL, NULL);
    return NULL;
}

static napi_value lose(napi_env env, napi_callback_info info) {
    char *volatile lost = malloc(24); /* @alloc:lose */
    lost = NULL;
    return NULL;
}

NAPI_MODULE_INIT() {
    static const napi_property_descriptor functions[] = {
        {"fill", .method = fill}, {"keep", .method = keep},         {"firstKept", .method = first_kept},
        {"lend", .method = lend}, {"takeBack", .method = take_back}, {"attach", .method = attach},
    };
    static const napi_property_descriptor methods[] = {{"lose", .method = lose}};
    napi_value class;
    malloc(10); /* What the set-up loses once is no error. */
    napi_define_properties(env, exports, 6, functions);
    napi_define_class(env, "Loser", NAPI_AUTO_LENGTH, construct, NULL, 1, methods, &class);
    napi_set_named_property(env, exports, "Loser", class);
    return exports;
}
