/* Runs a script of calls, objects, sorting, JSON, regular expressions, generators and big integers. */
#include "common.h"
#include "quickjs.h"

static const char script[] =
  "(function(n){let s=1,h=0;const rnd=k=>(s=(Math.imul(s,1103515245)+12345)>>>0,(s>>>8)%k),mix=v=>{h=(Math.imul(h,31)+v)|0};"
  "class Tree{constructor(d){this.l=d?new Tree(d-1):null;this.r=d?new Tree(d-1):null}size(){return this.l?1+this.l.size()+this.r.size():1}}"
  "function fib(k){return k<2?k:fib(k-1)+fib(k-2)} function*evens(k){for(let i=0;i<k;i+=2)yield i}"
  "for(let r=0;r<n;r++){mix(new Tree(9).size());mix(fib(18));"
  "const a=Array.from({length:600},()=>rnd(1e5));a.sort((x,y)=>x-y);mix(a.filter(x=>x&1).map(x=>x*3).reduce((x,y)=>x+y,0));"
  "const m=new Map;for(const x of a){const k='k'+x%211;m.set(k,(m.get(k)||0)+1)}for(const[k,v]of m)mix(k.length*v);"
  "const t=JSON.stringify(a.slice(0,150).map((x,i)=>({id:i,name:x.toString(36),tags:[x%7,x%11]})));mix(JSON.parse(t)[77].tags[1]);"
  "mix(t.replace(/[a-f]+\\d/g,w=>w.toUpperCase()).split(',').length);for(const e of evens(1000))mix(e);"
  "const f=new Float64Array(2000);for(let i=1;i<2000;i++)f[i]=f[i-1]*0.5+Math.sqrt(i);mix(f[1999]*1e4|0);"
  "let b=1n;for(let i=1n;i<150n;i++)b*=i;mix(Number(b%1000003n))}return h>>>0})";

int main(int argc, char **argv) {
  int scale = scale_arg(argc, argv);
  JSContext *cx = JS_NewContext(JS_NewRuntime());
  JSValue f = JS_Eval(cx, script, sizeof script - 1, "script", JS_EVAL_TYPE_GLOBAL), n = JS_NewInt32(cx, scale * 2);
  CHECK(!JS_IsException(f));
  JSValue result = JS_Call(cx, f, JS_UNDEFINED, 1, &n);
  uint32_t h; CHECK(!JS_IsException(result) && !JS_ToUint32(cx, &h, result));
  mix(h);
  return report("quickjs", scale, h);
}
