/* Brotli at six qualities, and decompression. */
#include "common.h"
#include <brotli/decode.h>
#include <brotli/encode.h>

int main(int argc, char **argv) {
  int scale = scale_arg(argc, argv);
  size_t n = 30000ul * scale, cap = BrotliEncoderMaxCompressedSize(n);
  uint8_t *src = make_data(n), *packed = xalloc(cap), *back = xalloc(n);
  static const int quality[] = {0, 1, 4, 6, 9, 11}, share[] = {1, 1, 1, 1, 4, 40};
  uint64_t total = 0;
  for (int i = 0; i < COUNT(quality); i++) {
    size_t len = cap, part = n / share[i];
    CHECK(BrotliEncoderCompress(quality[i], 20, BROTLI_MODE_GENERIC, part, src, &len, packed));
    mix_bytes(packed, len); total += len;
    for (int r = 0; r < 3; r++) {
      size_t got = n;
      CHECK(BrotliDecoderDecompress(len, packed, &got, back) == BROTLI_DECODER_RESULT_SUCCESS && got == part);
    }
    CHECK(!memcmp(src, back, part));
  }
  return report("brotli", scale, total);
}
