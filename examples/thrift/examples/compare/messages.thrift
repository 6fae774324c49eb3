// The messages of `cargo xtask bench thrift`.

// A sensor's reading: numbers only.
struct Reading {
  1: required i64 time
  2: required i32 sensor
  3: required double value
  4: required bool calibrated
  5: optional i16 quality
  6: optional i8 channel
}

// A call to a service: short strings and a small map.
struct Request {
  1: required i64 id
  2: required string method
  3: required string path
  4: optional i32 timeout
  5: required map<string, string> headers
  6: optional binary body
}

// A batch of traces: lists of nested structs with optional fields.
struct Tag {
  1: required string key
  2: optional string text
  3: optional i64 number
  4: optional bool flag
}

struct Span {
  1: required i64 trace
  2: required i64 id
  3: optional i64 parent
  4: required string operation
  5: required i64 start
  6: required i32 duration
  7: required list<Tag> tags
}

struct Batch {
  1: required string service
  2: required list<Span> spans
}

// A time series: long lists of numbers, and a map with integer keys.
struct Series {
  1: required string name
  2: required list<i64> times
  3: required list<double> values
  4: required map<i32, i64> histogram
}

// A document: long strings, a third of which are not ASCII.
struct Article {
  1: required i64 id
  2: required string title
  3: required list<string> paragraphs
}
