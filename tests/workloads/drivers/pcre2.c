/* Compiles regular expressions and matches them, by backtracking and with the DFA matcher. */
#include "common.h"
#include "pcre2.h"

int main(int argc, char **argv) {
  int scale = scale_arg(argc, argv);
  size_t n = 10000ul * scale;
  uint8_t *text = make_data(n);
  static const char *patterns[] = {
    "\\b[a-z]+(?:er|en|et)\\b", "\"user\":\"(\\w+)\",\"path\":\"(/[^\"]*)\"", "(\\w)\\1", "\\d{3,}(?=[,}])",
    "(?i)(TAN|SET|RON|[HL]E[A-M])\\w*", "\\{(?:[^{}\\n]|(?R))*\\}", "(?m)^(\\w+ ){3,8}?\\w*e\\b", "(?<=, )\\p{Ll}{4,}",
    "\\b(\\w{2,5}) (?:\\w+ ){0,4}\\1\\b"};
  uint64_t total = 0;
  static int workspace[2000];
  for (int i = 0; i < COUNT(patterns); i++) {
    int error; PCRE2_SIZE where; pcre2_code *re = 0;
    for (int r = 0; r < scale * 10; r++) {
      pcre2_code_free(re);
      CHECK(re = pcre2_compile((PCRE2_SPTR)patterns[i], PCRE2_ZERO_TERMINATED, 0, &error, &where, 0));
    }
    pcre2_match_data *m = pcre2_match_data_create(32, 0);
    PCRE2_SIZE *o = pcre2_get_ovector_pointer(m);
    for (int dfa = 0; dfa <= (i < 2 || i == 3 || i == 4); dfa++)
      for (size_t at = 0;; at = o[1], total++) {
        int rc = dfa ? pcre2_dfa_match(re, text, n, at, 0, m, 0, workspace, COUNT(workspace)) : pcre2_match(re, text, n, at, 0, m, 0);
        if (rc == PCRE2_ERROR_NOMATCH) break;
        CHECK(rc >= 0); mix(o[0]); mix(o[1]);
      }
  }
  return report("pcre2", scale, total);
}
