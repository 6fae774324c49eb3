/* Encodes and decodes an image with each DCT, baseline and progressive. */
#include "common.h"
#include "jpeglib.h"

int main(int argc, char **argv) {
  int scale = scale_arg(argc, argv), w = 1024, h = 8 * scale;
  uint8_t *rgb = xalloc(w * h * 3), *row = xalloc(w * 3);
  for (int y = 0; y < h; y++) for (int x = 0; x < w; x++) for (int c = 0; c < 3; c++)
    rgb[(y * w + x) * 3 + c] = (x * (c + 1) / 13 + y * (3 - c) / 7) % 160 + ((x / 37 ^ y / 23) & 1) * 60 + below(x & 128 ? 30 : 4);
  uint64_t total = 0;
  for (int mode = 0; mode < 5; mode++) {
    struct jpeg_error_mgr err; struct jpeg_compress_struct c; unsigned char *out = 0; unsigned long len = 0;
    J_DCT_METHOD dct = mode % 3 == 0 ? JDCT_ISLOW : mode % 3 == 1 ? JDCT_IFAST : JDCT_FLOAT;
    c.err = jpeg_std_error(&err); jpeg_create_compress(&c); jpeg_mem_dest(&c, &out, &len);
    c.image_width = w; c.image_height = h; c.input_components = 3; c.in_color_space = JCS_RGB;
    if (mode) jpeg_c_set_int_param(&c, JINT_COMPRESS_PROFILE, JCP_FASTEST);
    jpeg_set_defaults(&c); jpeg_set_quality(&c, 70 + 6 * mode, TRUE); c.dct_method = dct;
    if (mode == 3) jpeg_simple_progression(&c);
    if (mode == 4) c.optimize_coding = TRUE;
    jpeg_start_compress(&c, TRUE);
    for (int y = 0; y < h; y++) { JSAMPROW p = rgb + y * w * 3; jpeg_write_scanlines(&c, &p, 1); }
    jpeg_finish_compress(&c); jpeg_destroy_compress(&c);
    mix_bytes(out, len); total += len;
    for (int r = 0; r < 4; r++) {
      struct jpeg_decompress_struct d;
      d.err = jpeg_std_error(&err); jpeg_create_decompress(&d); jpeg_mem_src(&d, out, len);
      jpeg_read_header(&d, TRUE); d.dct_method = dct; d.do_fancy_upsampling = r & 1;
      jpeg_start_decompress(&d);
      while (d.output_scanline < d.output_height) { jpeg_read_scanlines(&d, &row, 1); mix_bytes(row, w * 3); }
      jpeg_finish_decompress(&d); jpeg_destroy_decompress(&d);
    }
    free(out);
  }
  return report("jpeg", scale, total);
}
