//! Refuses every function, until `davit-codegen-x64` has its generator.
use davit_codegen_x64::{Code, CodegenError, Target};
use davit_ir_ssa::Body;
const ABSENT: CodegenError = CodegenError::Convention("there is no code generator yet");
#[derive(Default)]
pub(crate) struct CodeGenerator(());
impl CodeGenerator {
    pub fn lower(&mut self, _: &Target, _: &Body) -> Result<(), CodegenError> {
        Err(ABSENT)
    }
    pub fn allocate(&mut self, _: bool) -> Result<(), CodegenError> {
        Err(ABSENT)
    }
    pub fn emit(&mut self, _: bool) -> Result<&Code, CodegenError> {
        Err(ABSENT)
    }
    pub fn listing(&self) -> impl std::fmt::Display {
        ""
    }
    pub fn annotations(&self) -> &[(u32, String)] {
        &[]
    }
}
