<?xml version='1.0' encoding='utf-8'?>
<net name="onnx_Frontend_IR" version="11">
	<layers>
		<layer id="0" name="image" type="Parameter" version="opset1">
			<data shape="1,3,32,32" element_type="f32" />
			<output>
				<port id="0" precision="FP32" names="image">
					<dim>1</dim>
					<dim>3</dim>
					<dim>32</dim>
					<dim>32</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="1" name="Constant_9" type="Const" version="opset1">
			<data element_type="f32" shape="" offset="0" size="4" />
			<output>
				<port id="0" precision="FP32" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="2" name="Constant_12" type="Const" version="opset1">
			<data element_type="f32" shape="" offset="4" size="4" />
			<output>
				<port id="0" precision="FP32" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="3" name="Constant_4" type="Const" version="opset1">
			<data element_type="f32" shape="" offset="8" size="4" />
			<output>
				<port id="0" precision="FP32" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="4" name="Constant_5" type="Const" version="opset1">
			<data element_type="f32" shape="" offset="12" size="4" />
			<output>
				<port id="0" precision="FP32" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="5" name="FakeQuantize_13" type="FakeQuantize" version="opset1">
			<data levels="256" auto_broadcast="numpy" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>3</dim>
					<dim>32</dim>
					<dim>32</dim>
				</port>
				<port id="1" precision="FP32" />
				<port id="2" precision="FP32" />
				<port id="3" precision="FP32" />
				<port id="4" precision="FP32" />
			</input>
			<output>
				<port id="5" precision="FP32">
					<dim>1</dim>
					<dim>3</dim>
					<dim>32</dim>
					<dim>32</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="6" name="image.q:QuantizeLinear" type="Convert" version="opset1">
			<data destination_type="u8" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>3</dim>
					<dim>32</dim>
					<dim>32</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="U8" names="image.q:QuantizeLinear">
					<dim>1</dim>
					<dim>3</dim>
					<dim>32</dim>
					<dim>32</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="7" name="Convert_18" type="Convert" version="opset1">
			<data destination_type="f32" />
			<input>
				<port id="0" precision="U8">
					<dim>1</dim>
					<dim>3</dim>
					<dim>32</dim>
					<dim>32</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="FP32">
					<dim>1</dim>
					<dim>3</dim>
					<dim>32</dim>
					<dim>32</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="8" name="image.q:constant4" type="Const" version="opset1">
			<data element_type="u8" shape="" offset="16" size="1" />
			<output>
				<port id="0" precision="U8" names="image.q:constant4" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="9" name="Convert_17" type="Convert" version="opset1">
			<data destination_type="f32" />
			<input>
				<port id="0" precision="U8" />
			</input>
			<output>
				<port id="1" precision="FP32" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="10" name="Subtract_19" type="Subtract" version="opset1">
			<data auto_broadcast="numpy" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>3</dim>
					<dim>32</dim>
					<dim>32</dim>
				</port>
				<port id="1" precision="FP32" />
			</input>
			<output>
				<port id="2" precision="FP32">
					<dim>1</dim>
					<dim>3</dim>
					<dim>32</dim>
					<dim>32</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="11" name="image.q:constant3" type="Const" version="opset1">
			<data element_type="f32" shape="" offset="20" size="4" />
			<output>
				<port id="0" precision="FP32" names="image.q:constant3" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="12" name="image.q" type="Multiply" version="opset1">
			<data auto_broadcast="numpy" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>3</dim>
					<dim>32</dim>
					<dim>32</dim>
				</port>
				<port id="1" precision="FP32" />
			</input>
			<output>
				<port id="2" precision="FP32" names="image.q">
					<dim>1</dim>
					<dim>3</dim>
					<dim>32</dim>
					<dim>32</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="13" name="stem.0:weight" type="Const" version="opset1">
			<data element_type="i8" shape="8, 3, 3, 3" offset="24" size="216" />
			<output>
				<port id="0" precision="I8" names="stem.0:weight">
					<dim>8</dim>
					<dim>3</dim>
					<dim>3</dim>
					<dim>3</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="14" name="Convert_29" type="Convert" version="opset1">
			<data destination_type="f32" />
			<input>
				<port id="0" precision="I8">
					<dim>8</dim>
					<dim>3</dim>
					<dim>3</dim>
					<dim>3</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="FP32">
					<dim>8</dim>
					<dim>3</dim>
					<dim>3</dim>
					<dim>3</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="15" name="stem.0:constant" type="Const" version="opset1">
			<data element_type="i8" shape="8" offset="240" size="8" />
			<output>
				<port id="0" precision="I8" names="stem.0:constant">
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="16" name="Convert_24" type="Convert" version="opset1">
			<data destination_type="f32" />
			<input>
				<port id="0" precision="I8">
					<dim>8</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="FP32">
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="17" name="Constant_27" type="Const" version="opset1">
			<data element_type="i64" shape="4" offset="248" size="32" />
			<output>
				<port id="0" precision="I64">
					<dim>4</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="18" name="Reshape_28" type="Reshape" version="opset1">
			<data special_zero="true" />
			<input>
				<port id="0" precision="FP32">
					<dim>8</dim>
				</port>
				<port id="1" precision="I64">
					<dim>4</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32">
					<dim>8</dim>
					<dim>1</dim>
					<dim>1</dim>
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="19" name="Subtract_30" type="Subtract" version="opset1">
			<data auto_broadcast="numpy" />
			<input>
				<port id="0" precision="FP32">
					<dim>8</dim>
					<dim>3</dim>
					<dim>3</dim>
					<dim>3</dim>
				</port>
				<port id="1" precision="FP32">
					<dim>8</dim>
					<dim>1</dim>
					<dim>1</dim>
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32">
					<dim>8</dim>
					<dim>3</dim>
					<dim>3</dim>
					<dim>3</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="20" name="stem.0:weight_scale" type="Const" version="opset1">
			<data element_type="f32" shape="8" offset="280" size="32" />
			<output>
				<port id="0" precision="FP32" names="stem.0:weight_scale">
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="21" name="Constant_25" type="Const" version="opset1">
			<data element_type="i64" shape="4" offset="248" size="32" />
			<output>
				<port id="0" precision="I64">
					<dim>4</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="22" name="Reshape_26" type="Reshape" version="opset1">
			<data special_zero="true" />
			<input>
				<port id="0" precision="FP32">
					<dim>8</dim>
				</port>
				<port id="1" precision="I64">
					<dim>4</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32">
					<dim>8</dim>
					<dim>1</dim>
					<dim>1</dim>
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="23" name="stem.0:DequantizeLinear" type="Multiply" version="opset1">
			<data auto_broadcast="numpy" />
			<input>
				<port id="0" precision="FP32">
					<dim>8</dim>
					<dim>3</dim>
					<dim>3</dim>
					<dim>3</dim>
				</port>
				<port id="1" precision="FP32">
					<dim>8</dim>
					<dim>1</dim>
					<dim>1</dim>
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32" names="stem.0:DequantizeLinear">
					<dim>8</dim>
					<dim>3</dim>
					<dim>3</dim>
					<dim>3</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="24" name="stem.0/WithoutBiases" type="Convolution" version="opset1">
			<data strides="2, 2" dilations="1, 1" pads_begin="1, 1" pads_end="1, 1" auto_pad="explicit" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>3</dim>
					<dim>32</dim>
					<dim>32</dim>
				</port>
				<port id="1" precision="FP32">
					<dim>8</dim>
					<dim>3</dim>
					<dim>3</dim>
					<dim>3</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="25" name="stem.0:bias" type="Const" version="opset1">
			<data element_type="i32" shape="8" offset="312" size="32" />
			<output>
				<port id="0" precision="I32" names="stem.0:bias">
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="26" name="Convert_36" type="Convert" version="opset1">
			<data destination_type="f32" />
			<input>
				<port id="0" precision="I32">
					<dim>8</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="FP32">
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="27" name="stem.0:constant2" type="Const" version="opset1">
			<data element_type="f32" shape="8" offset="344" size="32" />
			<output>
				<port id="0" precision="FP32" names="stem.0:constant2">
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="28" name="Constant_2748" type="Const" version="opset1">
			<data element_type="i64" shape="1" offset="376" size="8" />
			<output>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="29" name="Reshape_35" type="Reshape" version="opset1">
			<data special_zero="true" />
			<input>
				<port id="0" precision="FP32">
					<dim>8</dim>
				</port>
				<port id="1" precision="I64">
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32">
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="30" name="stem.0:DequantizeLinear2" type="Multiply" version="opset1">
			<data auto_broadcast="numpy" />
			<input>
				<port id="0" precision="FP32">
					<dim>8</dim>
				</port>
				<port id="1" precision="FP32">
					<dim>8</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32" names="stem.0:DequantizeLinear2">
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="31" name="Constant_41" type="Const" version="opset1">
			<data element_type="i64" shape="1" offset="384" size="8" />
			<output>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="32" name="ShapeOf_47" type="ShapeOf" version="opset3">
			<data output_type="i64" />
			<input>
				<port id="0" precision="FP32">
					<dim>8</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="I64">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="33" name="ShapeOf_39" type="ShapeOf" version="opset3">
			<data output_type="i64" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="I64">
					<dim>4</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="34" name="ShapeOf_40" type="ShapeOf" version="opset3">
			<data output_type="i64" />
			<input>
				<port id="0" precision="I64">
					<dim>4</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="I64">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="35" name="Constant_42" type="Const" version="opset1">
			<data element_type="i64" shape="1" offset="392" size="8" />
			<output>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="36" name="Subtract_43" type="Subtract" version="opset1">
			<data auto_broadcast="numpy" />
			<input>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
				<port id="1" precision="I64">
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="I64">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="37" name="Broadcast_44" type="Broadcast" version="opset3">
			<data mode="numpy" />
			<input>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
				<port id="1" precision="I64">
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="I64">
					<dim>2</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="38" name="Concat_48" type="Concat" version="opset1">
			<data axis="0" />
			<input>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
				<port id="1" precision="I64">
					<dim>1</dim>
				</port>
				<port id="2" precision="I64">
					<dim>2</dim>
				</port>
			</input>
			<output>
				<port id="3" precision="I64">
					<dim>4</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="39" name="Reshape_49" type="Reshape" version="opset1">
			<data special_zero="false" />
			<input>
				<port id="0" precision="FP32">
					<dim>8</dim>
				</port>
				<port id="1" precision="I64">
					<dim>4</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>1</dim>
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="40" name="stem.0" type="Add" version="opset1">
			<data auto_broadcast="numpy" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
				<port id="1" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>1</dim>
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32" names="stem.0">
					<dim>1</dim>
					<dim>8</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="41" name="stem.2.relu" type="ReLU" version="opset1">
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="FP32" names="stem.2.relu">
					<dim>1</dim>
					<dim>8</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="42" name="Constant_59" type="Const" version="opset1">
			<data element_type="f32" shape="" offset="8" size="4" />
			<output>
				<port id="0" precision="FP32" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="43" name="Constant_62" type="Const" version="opset1">
			<data element_type="f32" shape="" offset="400" size="4" />
			<output>
				<port id="0" precision="FP32" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="44" name="Constant_54" type="Const" version="opset1">
			<data element_type="f32" shape="" offset="8" size="4" />
			<output>
				<port id="0" precision="FP32" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="45" name="Constant_55" type="Const" version="opset1">
			<data element_type="f32" shape="" offset="12" size="4" />
			<output>
				<port id="0" precision="FP32" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="46" name="FakeQuantize_63" type="FakeQuantize" version="opset1">
			<data levels="256" auto_broadcast="numpy" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
				<port id="1" precision="FP32" />
				<port id="2" precision="FP32" />
				<port id="3" precision="FP32" />
				<port id="4" precision="FP32" />
			</input>
			<output>
				<port id="5" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="47" name="stem.2.relu.q:QuantizeLinear" type="Convert" version="opset1">
			<data destination_type="u8" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="U8" names="stem.2.relu.q:QuantizeLinear">
					<dim>1</dim>
					<dim>8</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="48" name="Convert_68" type="Convert" version="opset1">
			<data destination_type="f32" />
			<input>
				<port id="0" precision="U8">
					<dim>1</dim>
					<dim>8</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="49" name="stem.2.relu.q:constant4" type="Const" version="opset1">
			<data element_type="u8" shape="" offset="404" size="1" />
			<output>
				<port id="0" precision="U8" names="stem.2.relu.q:constant4" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="50" name="Convert_67" type="Convert" version="opset1">
			<data destination_type="f32" />
			<input>
				<port id="0" precision="U8" />
			</input>
			<output>
				<port id="1" precision="FP32" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="51" name="Subtract_69" type="Subtract" version="opset1">
			<data auto_broadcast="numpy" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
				<port id="1" precision="FP32" />
			</input>
			<output>
				<port id="2" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="52" name="stem.2.relu.q:constant3" type="Const" version="opset1">
			<data element_type="f32" shape="" offset="408" size="4" />
			<output>
				<port id="0" precision="FP32" names="stem.2.relu.q:constant3" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="53" name="stem.2.relu.q" type="Multiply" version="opset1">
			<data auto_broadcast="numpy" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
				<port id="1" precision="FP32" />
			</input>
			<output>
				<port id="2" precision="FP32" names="stem.2.relu.q">
					<dim>1</dim>
					<dim>8</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="54" name="max_pool" type="MaxPool" version="opset8">
			<data strides="2, 2" dilations="1, 1" pads_begin="0, 0" pads_end="0, 0" kernel="2, 2" rounding_type="floor" auto_pad="explicit" index_element_type="i64" axis="0" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="FP32" names="max_pool">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
				<port id="2" precision="I64">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="55" name="Constant_79" type="Const" version="opset1">
			<data element_type="f32" shape="" offset="8" size="4" />
			<output>
				<port id="0" precision="FP32" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="56" name="Constant_82" type="Const" version="opset1">
			<data element_type="f32" shape="" offset="400" size="4" />
			<output>
				<port id="0" precision="FP32" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="57" name="Constant_74" type="Const" version="opset1">
			<data element_type="f32" shape="" offset="8" size="4" />
			<output>
				<port id="0" precision="FP32" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="58" name="Constant_75" type="Const" version="opset1">
			<data element_type="f32" shape="" offset="12" size="4" />
			<output>
				<port id="0" precision="FP32" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="59" name="FakeQuantize_83" type="FakeQuantize" version="opset1">
			<data levels="256" auto_broadcast="numpy" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
				<port id="1" precision="FP32" />
				<port id="2" precision="FP32" />
				<port id="3" precision="FP32" />
				<port id="4" precision="FP32" />
			</input>
			<output>
				<port id="5" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="60" name="max_pool.q:QuantizeLinear" type="Convert" version="opset1">
			<data destination_type="u8" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="U8" names="max_pool.q:QuantizeLinear">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="61" name="Convert_88" type="Convert" version="opset1">
			<data destination_type="f32" />
			<input>
				<port id="0" precision="U8">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="62" name="max_pool.q:constant4" type="Const" version="opset1">
			<data element_type="u8" shape="" offset="404" size="1" />
			<output>
				<port id="0" precision="U8" names="max_pool.q:constant4" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="63" name="Convert_87" type="Convert" version="opset1">
			<data destination_type="f32" />
			<input>
				<port id="0" precision="U8" />
			</input>
			<output>
				<port id="1" precision="FP32" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="64" name="Subtract_89" type="Subtract" version="opset1">
			<data auto_broadcast="numpy" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
				<port id="1" precision="FP32" />
			</input>
			<output>
				<port id="2" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="65" name="max_pool.q:constant3" type="Const" version="opset1">
			<data element_type="f32" shape="" offset="408" size="4" />
			<output>
				<port id="0" precision="FP32" names="max_pool.q:constant3" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="66" name="max_pool.q" type="Multiply" version="opset1">
			<data auto_broadcast="numpy" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
				<port id="1" precision="FP32" />
			</input>
			<output>
				<port id="2" precision="FP32" names="max_pool.q">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="67" name="deep.2.relu.q:constant3" type="Const" version="opset1">
			<data element_type="f32" shape="" offset="12" size="4" />
			<output>
				<port id="0" precision="FP32" names="deep.2.relu.q:constant3" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="68" name="deep.2.relu.q:constant2" type="Const" version="opset1">
			<data element_type="f32" shape="" offset="8" size="4" />
			<output>
				<port id="0" precision="FP32" names="deep.2.relu.q:constant2" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="69" name="depthwise.0:weight" type="Const" version="opset1">
			<data element_type="i4" shape="8, 1, 3, 3" offset="412" size="36" />
			<output>
				<port id="0" precision="I4" names="depthwise.0:weight">
					<dim>8</dim>
					<dim>1</dim>
					<dim>3</dim>
					<dim>3</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="70" name="depthwise.0:Cast" type="Convert" version="opset1">
			<data destination_type="i8" />
			<input>
				<port id="0" precision="I4">
					<dim>8</dim>
					<dim>1</dim>
					<dim>3</dim>
					<dim>3</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="I8" names="depthwise.0:Cast">
					<dim>8</dim>
					<dim>1</dim>
					<dim>3</dim>
					<dim>3</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="71" name="Convert_100" type="Convert" version="opset1">
			<data destination_type="f32" />
			<input>
				<port id="0" precision="I8">
					<dim>8</dim>
					<dim>1</dim>
					<dim>3</dim>
					<dim>3</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="FP32">
					<dim>8</dim>
					<dim>1</dim>
					<dim>3</dim>
					<dim>3</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="72" name="depthwise.0:constant" type="Const" version="opset1">
			<data element_type="i8" shape="8" offset="240" size="8" />
			<output>
				<port id="0" precision="I8" names="depthwise.0:constant">
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="73" name="Convert_95" type="Convert" version="opset1">
			<data destination_type="f32" />
			<input>
				<port id="0" precision="I8">
					<dim>8</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="FP32">
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="74" name="Constant_98" type="Const" version="opset1">
			<data element_type="i64" shape="4" offset="248" size="32" />
			<output>
				<port id="0" precision="I64">
					<dim>4</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="75" name="Reshape_99" type="Reshape" version="opset1">
			<data special_zero="true" />
			<input>
				<port id="0" precision="FP32">
					<dim>8</dim>
				</port>
				<port id="1" precision="I64">
					<dim>4</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32">
					<dim>8</dim>
					<dim>1</dim>
					<dim>1</dim>
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="76" name="Subtract_101" type="Subtract" version="opset1">
			<data auto_broadcast="numpy" />
			<input>
				<port id="0" precision="FP32">
					<dim>8</dim>
					<dim>1</dim>
					<dim>3</dim>
					<dim>3</dim>
				</port>
				<port id="1" precision="FP32">
					<dim>8</dim>
					<dim>1</dim>
					<dim>1</dim>
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32">
					<dim>8</dim>
					<dim>1</dim>
					<dim>3</dim>
					<dim>3</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="77" name="depthwise.0:weight_scale" type="Const" version="opset1">
			<data element_type="f32" shape="8" offset="448" size="32" />
			<output>
				<port id="0" precision="FP32" names="depthwise.0:weight_scale">
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="78" name="Constant_96" type="Const" version="opset1">
			<data element_type="i64" shape="4" offset="248" size="32" />
			<output>
				<port id="0" precision="I64">
					<dim>4</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="79" name="Reshape_97" type="Reshape" version="opset1">
			<data special_zero="true" />
			<input>
				<port id="0" precision="FP32">
					<dim>8</dim>
				</port>
				<port id="1" precision="I64">
					<dim>4</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32">
					<dim>8</dim>
					<dim>1</dim>
					<dim>1</dim>
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="80" name="depthwise.0:DequantizeLinear" type="Multiply" version="opset1">
			<data auto_broadcast="numpy" />
			<input>
				<port id="0" precision="FP32">
					<dim>8</dim>
					<dim>1</dim>
					<dim>3</dim>
					<dim>3</dim>
				</port>
				<port id="1" precision="FP32">
					<dim>8</dim>
					<dim>1</dim>
					<dim>1</dim>
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32" names="depthwise.0:DequantizeLinear">
					<dim>8</dim>
					<dim>1</dim>
					<dim>3</dim>
					<dim>3</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="81" name="Constant_111" type="Const" version="opset1">
			<data element_type="i64" shape="1" offset="480" size="8" />
			<output>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="82" name="ShapeOf_112" type="ShapeOf" version="opset3">
			<data output_type="i64" />
			<input>
				<port id="0" precision="FP32">
					<dim>8</dim>
					<dim>1</dim>
					<dim>3</dim>
					<dim>3</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="I64">
					<dim>4</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="83" name="Constant_109" type="Const" version="opset1">
			<data element_type="i64" shape="" offset="240" size="8" />
			<output>
				<port id="0" precision="I64" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="84" name="Constant_110" type="Const" version="opset1">
			<data element_type="i64" shape="2" offset="488" size="16" />
			<output>
				<port id="0" precision="I64">
					<dim>2</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="85" name="VariadicSplit_113" type="VariadicSplit" version="opset1">
			<input>
				<port id="0" precision="I64">
					<dim>4</dim>
				</port>
				<port id="1" precision="I64" />
				<port id="2" precision="I64">
					<dim>2</dim>
				</port>
			</input>
			<output>
				<port id="3" precision="I64">
					<dim>1</dim>
				</port>
				<port id="4" precision="I64">
					<dim>3</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="86" name="Divide_114" type="Divide" version="opset1">
			<data auto_broadcast="numpy" m_pythondiv="true" />
			<input>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
				<port id="1" precision="I64">
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="I64">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="87" name="Concat_115" type="Concat" version="opset1">
			<data axis="0" />
			<input>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
				<port id="1" precision="I64">
					<dim>1</dim>
				</port>
				<port id="2" precision="I64">
					<dim>3</dim>
				</port>
			</input>
			<output>
				<port id="3" precision="I64">
					<dim>5</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="88" name="Reshape_116" type="Reshape" version="opset1">
			<data special_zero="false" />
			<input>
				<port id="0" precision="FP32">
					<dim>8</dim>
					<dim>1</dim>
					<dim>3</dim>
					<dim>3</dim>
				</port>
				<port id="1" precision="I64">
					<dim>5</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32">
					<dim>8</dim>
					<dim>1</dim>
					<dim>1</dim>
					<dim>3</dim>
					<dim>3</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="89" name="depthwise.0/WithoutBiases" type="GroupConvolution" version="opset1">
			<data strides="1, 1" pads_begin="1, 1" pads_end="1, 1" dilations="1, 1" auto_pad="explicit" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
				<port id="1" precision="FP32">
					<dim>8</dim>
					<dim>1</dim>
					<dim>1</dim>
					<dim>3</dim>
					<dim>3</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="90" name="depthwise.0:bias" type="Const" version="opset1">
			<data element_type="i32" shape="8" offset="504" size="32" />
			<output>
				<port id="0" precision="I32" names="depthwise.0:bias">
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="91" name="Convert_107" type="Convert" version="opset1">
			<data destination_type="f32" />
			<input>
				<port id="0" precision="I32">
					<dim>8</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="FP32">
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="92" name="depthwise.0:constant2" type="Const" version="opset1">
			<data element_type="f32" shape="8" offset="536" size="32" />
			<output>
				<port id="0" precision="FP32" names="depthwise.0:constant2">
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="93" name="Constant_2749" type="Const" version="opset1">
			<data element_type="i64" shape="1" offset="376" size="8" />
			<output>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="94" name="Reshape_106" type="Reshape" version="opset1">
			<data special_zero="true" />
			<input>
				<port id="0" precision="FP32">
					<dim>8</dim>
				</port>
				<port id="1" precision="I64">
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32">
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="95" name="depthwise.0:DequantizeLinear2" type="Multiply" version="opset1">
			<data auto_broadcast="numpy" />
			<input>
				<port id="0" precision="FP32">
					<dim>8</dim>
				</port>
				<port id="1" precision="FP32">
					<dim>8</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32" names="depthwise.0:DequantizeLinear2">
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="96" name="Constant_158" type="Const" version="opset1">
			<data element_type="i64" shape="1" offset="384" size="8" />
			<output>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="97" name="ShapeOf_164" type="ShapeOf" version="opset3">
			<data output_type="i64" />
			<input>
				<port id="0" precision="FP32">
					<dim>8</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="I64">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="98" name="ShapeOf_156" type="ShapeOf" version="opset3">
			<data output_type="i64" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="I64">
					<dim>4</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="99" name="ShapeOf_157" type="ShapeOf" version="opset3">
			<data output_type="i64" />
			<input>
				<port id="0" precision="I64">
					<dim>4</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="I64">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="100" name="Constant_159" type="Const" version="opset1">
			<data element_type="i64" shape="1" offset="392" size="8" />
			<output>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="101" name="Subtract_160" type="Subtract" version="opset1">
			<data auto_broadcast="numpy" />
			<input>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
				<port id="1" precision="I64">
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="I64">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="102" name="Broadcast_161" type="Broadcast" version="opset3">
			<data mode="numpy" />
			<input>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
				<port id="1" precision="I64">
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="I64">
					<dim>2</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="103" name="Concat_165" type="Concat" version="opset1">
			<data axis="0" />
			<input>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
				<port id="1" precision="I64">
					<dim>1</dim>
				</port>
				<port id="2" precision="I64">
					<dim>2</dim>
				</port>
			</input>
			<output>
				<port id="3" precision="I64">
					<dim>4</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="104" name="Reshape_166" type="Reshape" version="opset1">
			<data special_zero="false" />
			<input>
				<port id="0" precision="FP32">
					<dim>8</dim>
				</port>
				<port id="1" precision="I64">
					<dim>4</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>1</dim>
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="105" name="depthwise.0" type="Add" version="opset1">
			<data auto_broadcast="numpy" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
				<port id="1" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>1</dim>
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32" names="depthwise.0">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="106" name="depthwise.2.relu" type="ReLU" version="opset1">
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="FP32" names="depthwise.2.relu">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="107" name="Constant_176" type="Const" version="opset1">
			<data element_type="f32" shape="" offset="8" size="4" />
			<output>
				<port id="0" precision="FP32" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="108" name="Constant_179" type="Const" version="opset1">
			<data element_type="f32" shape="" offset="568" size="4" />
			<output>
				<port id="0" precision="FP32" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="109" name="Constant_171" type="Const" version="opset1">
			<data element_type="f32" shape="" offset="8" size="4" />
			<output>
				<port id="0" precision="FP32" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="110" name="Constant_172" type="Const" version="opset1">
			<data element_type="f32" shape="" offset="12" size="4" />
			<output>
				<port id="0" precision="FP32" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="111" name="FakeQuantize_180" type="FakeQuantize" version="opset1">
			<data levels="256" auto_broadcast="numpy" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
				<port id="1" precision="FP32" />
				<port id="2" precision="FP32" />
				<port id="3" precision="FP32" />
				<port id="4" precision="FP32" />
			</input>
			<output>
				<port id="5" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="112" name="depthwise.2.relu.q:QuantizeLinear" type="Convert" version="opset1">
			<data destination_type="u8" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="U8" names="depthwise.2.relu.q:QuantizeLinear">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="113" name="Convert_185" type="Convert" version="opset1">
			<data destination_type="f32" />
			<input>
				<port id="0" precision="U8">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="114" name="depthwise.2.relu.q:constant4" type="Const" version="opset1">
			<data element_type="u8" shape="" offset="404" size="1" />
			<output>
				<port id="0" precision="U8" names="depthwise.2.relu.q:constant4" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="115" name="Convert_184" type="Convert" version="opset1">
			<data destination_type="f32" />
			<input>
				<port id="0" precision="U8" />
			</input>
			<output>
				<port id="1" precision="FP32" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="116" name="Subtract_186" type="Subtract" version="opset1">
			<data auto_broadcast="numpy" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
				<port id="1" precision="FP32" />
			</input>
			<output>
				<port id="2" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="117" name="depthwise.2.relu.q:constant3" type="Const" version="opset1">
			<data element_type="f32" shape="" offset="572" size="4" />
			<output>
				<port id="0" precision="FP32" names="depthwise.2.relu.q:constant3" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="118" name="depthwise.2.relu.q" type="Multiply" version="opset1">
			<data auto_broadcast="numpy" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
				<port id="1" precision="FP32" />
			</input>
			<output>
				<port id="2" precision="FP32" names="depthwise.2.relu.q">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="119" name="deep.0:weight" type="Const" version="opset1">
			<data element_type="i4" shape="8, 8, 3, 3" offset="576" size="288" />
			<output>
				<port id="0" precision="I4" names="deep.0:weight">
					<dim>8</dim>
					<dim>8</dim>
					<dim>3</dim>
					<dim>3</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="120" name="deep.0:Cast" type="Convert" version="opset1">
			<data destination_type="i8" />
			<input>
				<port id="0" precision="I4">
					<dim>8</dim>
					<dim>8</dim>
					<dim>3</dim>
					<dim>3</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="I8" names="deep.0:Cast">
					<dim>8</dim>
					<dim>8</dim>
					<dim>3</dim>
					<dim>3</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="121" name="Convert_197" type="Convert" version="opset1">
			<data destination_type="f32" />
			<input>
				<port id="0" precision="I8">
					<dim>8</dim>
					<dim>8</dim>
					<dim>3</dim>
					<dim>3</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="FP32">
					<dim>8</dim>
					<dim>8</dim>
					<dim>3</dim>
					<dim>3</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="122" name="deep.0:constant" type="Const" version="opset1">
			<data element_type="i8" shape="8" offset="240" size="8" />
			<output>
				<port id="0" precision="I8" names="deep.0:constant">
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="123" name="Convert_192" type="Convert" version="opset1">
			<data destination_type="f32" />
			<input>
				<port id="0" precision="I8">
					<dim>8</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="FP32">
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="124" name="Constant_195" type="Const" version="opset1">
			<data element_type="i64" shape="4" offset="248" size="32" />
			<output>
				<port id="0" precision="I64">
					<dim>4</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="125" name="Reshape_196" type="Reshape" version="opset1">
			<data special_zero="true" />
			<input>
				<port id="0" precision="FP32">
					<dim>8</dim>
				</port>
				<port id="1" precision="I64">
					<dim>4</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32">
					<dim>8</dim>
					<dim>1</dim>
					<dim>1</dim>
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="126" name="Subtract_198" type="Subtract" version="opset1">
			<data auto_broadcast="numpy" />
			<input>
				<port id="0" precision="FP32">
					<dim>8</dim>
					<dim>8</dim>
					<dim>3</dim>
					<dim>3</dim>
				</port>
				<port id="1" precision="FP32">
					<dim>8</dim>
					<dim>1</dim>
					<dim>1</dim>
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32">
					<dim>8</dim>
					<dim>8</dim>
					<dim>3</dim>
					<dim>3</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="127" name="deep.0:weight_scale" type="Const" version="opset1">
			<data element_type="f32" shape="8" offset="864" size="32" />
			<output>
				<port id="0" precision="FP32" names="deep.0:weight_scale">
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="128" name="Constant_193" type="Const" version="opset1">
			<data element_type="i64" shape="4" offset="248" size="32" />
			<output>
				<port id="0" precision="I64">
					<dim>4</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="129" name="Reshape_194" type="Reshape" version="opset1">
			<data special_zero="true" />
			<input>
				<port id="0" precision="FP32">
					<dim>8</dim>
				</port>
				<port id="1" precision="I64">
					<dim>4</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32">
					<dim>8</dim>
					<dim>1</dim>
					<dim>1</dim>
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="130" name="deep.0:DequantizeLinear" type="Multiply" version="opset1">
			<data auto_broadcast="numpy" />
			<input>
				<port id="0" precision="FP32">
					<dim>8</dim>
					<dim>8</dim>
					<dim>3</dim>
					<dim>3</dim>
				</port>
				<port id="1" precision="FP32">
					<dim>8</dim>
					<dim>1</dim>
					<dim>1</dim>
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32" names="deep.0:DequantizeLinear">
					<dim>8</dim>
					<dim>8</dim>
					<dim>3</dim>
					<dim>3</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="131" name="deep.0/WithoutBiases" type="Convolution" version="opset1">
			<data strides="1, 1" dilations="1, 1" pads_begin="1, 1" pads_end="1, 1" auto_pad="explicit" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
				<port id="1" precision="FP32">
					<dim>8</dim>
					<dim>8</dim>
					<dim>3</dim>
					<dim>3</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="132" name="deep.0:bias" type="Const" version="opset1">
			<data element_type="i32" shape="8" offset="896" size="32" />
			<output>
				<port id="0" precision="I32" names="deep.0:bias">
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="133" name="Convert_204" type="Convert" version="opset1">
			<data destination_type="f32" />
			<input>
				<port id="0" precision="I32">
					<dim>8</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="FP32">
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="134" name="deep.0:constant2" type="Const" version="opset1">
			<data element_type="f32" shape="8" offset="928" size="32" />
			<output>
				<port id="0" precision="FP32" names="deep.0:constant2">
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="135" name="Constant_2750" type="Const" version="opset1">
			<data element_type="i64" shape="1" offset="376" size="8" />
			<output>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="136" name="Reshape_203" type="Reshape" version="opset1">
			<data special_zero="true" />
			<input>
				<port id="0" precision="FP32">
					<dim>8</dim>
				</port>
				<port id="1" precision="I64">
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32">
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="137" name="deep.0:DequantizeLinear2" type="Multiply" version="opset1">
			<data auto_broadcast="numpy" />
			<input>
				<port id="0" precision="FP32">
					<dim>8</dim>
				</port>
				<port id="1" precision="FP32">
					<dim>8</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32" names="deep.0:DequantizeLinear2">
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="138" name="Constant_209" type="Const" version="opset1">
			<data element_type="i64" shape="1" offset="384" size="8" />
			<output>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="139" name="ShapeOf_215" type="ShapeOf" version="opset3">
			<data output_type="i64" />
			<input>
				<port id="0" precision="FP32">
					<dim>8</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="I64">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="140" name="ShapeOf_207" type="ShapeOf" version="opset3">
			<data output_type="i64" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="I64">
					<dim>4</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="141" name="ShapeOf_208" type="ShapeOf" version="opset3">
			<data output_type="i64" />
			<input>
				<port id="0" precision="I64">
					<dim>4</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="I64">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="142" name="Constant_210" type="Const" version="opset1">
			<data element_type="i64" shape="1" offset="392" size="8" />
			<output>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="143" name="Subtract_211" type="Subtract" version="opset1">
			<data auto_broadcast="numpy" />
			<input>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
				<port id="1" precision="I64">
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="I64">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="144" name="Broadcast_212" type="Broadcast" version="opset3">
			<data mode="numpy" />
			<input>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
				<port id="1" precision="I64">
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="I64">
					<dim>2</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="145" name="Concat_216" type="Concat" version="opset1">
			<data axis="0" />
			<input>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
				<port id="1" precision="I64">
					<dim>1</dim>
				</port>
				<port id="2" precision="I64">
					<dim>2</dim>
				</port>
			</input>
			<output>
				<port id="3" precision="I64">
					<dim>4</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="146" name="Reshape_217" type="Reshape" version="opset1">
			<data special_zero="false" />
			<input>
				<port id="0" precision="FP32">
					<dim>8</dim>
				</port>
				<port id="1" precision="I64">
					<dim>4</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>1</dim>
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="147" name="deep.0" type="Add" version="opset1">
			<data auto_broadcast="numpy" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
				<port id="1" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>1</dim>
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32" names="deep.0">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="148" name="deep.2.relu" type="ReLU" version="opset1">
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="FP32" names="deep.2.relu">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="149" name="deep.2.relu.q:constant" type="Const" version="opset1">
			<data element_type="f32" shape="" offset="960" size="4" />
			<output>
				<port id="0" precision="FP32" names="deep.2.relu.q:constant" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="150" name="deep.2.relu.q:Mul" type="Multiply" version="opset1">
			<data auto_broadcast="numpy" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
				<port id="1" precision="FP32" />
			</input>
			<output>
				<port id="2" precision="FP32" names="deep.2.relu.q:Mul">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="151" name="deep.2.relu.q:Round" type="Round" version="opset5">
			<data mode="half_to_even" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="FP32" names="deep.2.relu.q:Round">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="152" name="Maximum_225" type="Maximum" version="opset1">
			<data auto_broadcast="numpy" />
			<input>
				<port id="0" precision="FP32" />
				<port id="1" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="153" name="deep.2.relu.q:Clip" type="Minimum" version="opset1">
			<data auto_broadcast="numpy" />
			<input>
				<port id="0" precision="FP32" />
				<port id="1" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32" names="deep.2.relu.q:Clip">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="154" name="deep.2.relu.q:constant4" type="Const" version="opset1">
			<data element_type="f32" shape="" offset="964" size="4" />
			<output>
				<port id="0" precision="FP32" names="deep.2.relu.q:constant4" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="155" name="deep.2.relu.q:rounded" type="Multiply" version="opset1">
			<data auto_broadcast="numpy" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
				<port id="1" precision="FP32" />
			</input>
			<output>
				<port id="2" precision="FP32" names="deep.2.relu.q:rounded">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="156" name="Constant_236" type="Const" version="opset1">
			<data element_type="f32" shape="" offset="8" size="4" />
			<output>
				<port id="0" precision="FP32" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="157" name="Constant_239" type="Const" version="opset1">
			<data element_type="f32" shape="" offset="968" size="4" />
			<output>
				<port id="0" precision="FP32" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="158" name="Constant_231" type="Const" version="opset1">
			<data element_type="f32" shape="" offset="8" size="4" />
			<output>
				<port id="0" precision="FP32" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="159" name="Constant_232" type="Const" version="opset1">
			<data element_type="f32" shape="" offset="12" size="4" />
			<output>
				<port id="0" precision="FP32" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="160" name="FakeQuantize_240" type="FakeQuantize" version="opset1">
			<data levels="256" auto_broadcast="numpy" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
				<port id="1" precision="FP32" />
				<port id="2" precision="FP32" />
				<port id="3" precision="FP32" />
				<port id="4" precision="FP32" />
			</input>
			<output>
				<port id="5" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="161" name="deep.2.relu.q:QuantizeLinear" type="Convert" version="opset1">
			<data destination_type="u8" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="U8" names="deep.2.relu.q:QuantizeLinear">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="162" name="Convert_245" type="Convert" version="opset1">
			<data destination_type="f32" />
			<input>
				<port id="0" precision="U8">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="163" name="deep.2.relu.q:constant8" type="Const" version="opset1">
			<data element_type="u8" shape="" offset="404" size="1" />
			<output>
				<port id="0" precision="U8" names="deep.2.relu.q:constant8" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="164" name="Convert_244" type="Convert" version="opset1">
			<data destination_type="f32" />
			<input>
				<port id="0" precision="U8" />
			</input>
			<output>
				<port id="1" precision="FP32" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="165" name="Subtract_246" type="Subtract" version="opset1">
			<data auto_broadcast="numpy" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
				<port id="1" precision="FP32" />
			</input>
			<output>
				<port id="2" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="166" name="deep.2.relu.q:constant7" type="Const" version="opset1">
			<data element_type="f32" shape="" offset="964" size="4" />
			<output>
				<port id="0" precision="FP32" names="deep.2.relu.q:constant7" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="167" name="deep.2.relu.q" type="Multiply" version="opset1">
			<data auto_broadcast="numpy" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
				<port id="1" precision="FP32" />
			</input>
			<output>
				<port id="2" precision="FP32" names="deep.2.relu.q">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="168" name="add" type="Add" version="opset1">
			<data auto_broadcast="numpy" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
				<port id="1" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32" names="add">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="169" name="Constant_256" type="Const" version="opset1">
			<data element_type="f32" shape="" offset="8" size="4" />
			<output>
				<port id="0" precision="FP32" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="170" name="Constant_259" type="Const" version="opset1">
			<data element_type="f32" shape="" offset="400" size="4" />
			<output>
				<port id="0" precision="FP32" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="171" name="Constant_251" type="Const" version="opset1">
			<data element_type="f32" shape="" offset="8" size="4" />
			<output>
				<port id="0" precision="FP32" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="172" name="Constant_252" type="Const" version="opset1">
			<data element_type="f32" shape="" offset="12" size="4" />
			<output>
				<port id="0" precision="FP32" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="173" name="FakeQuantize_260" type="FakeQuantize" version="opset1">
			<data levels="256" auto_broadcast="numpy" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
				<port id="1" precision="FP32" />
				<port id="2" precision="FP32" />
				<port id="3" precision="FP32" />
				<port id="4" precision="FP32" />
			</input>
			<output>
				<port id="5" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="174" name="add.q:QuantizeLinear" type="Convert" version="opset1">
			<data destination_type="u8" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="U8" names="add.q:QuantizeLinear">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="175" name="Convert_265" type="Convert" version="opset1">
			<data destination_type="f32" />
			<input>
				<port id="0" precision="U8">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="176" name="add.q:constant4" type="Const" version="opset1">
			<data element_type="u8" shape="" offset="404" size="1" />
			<output>
				<port id="0" precision="U8" names="add.q:constant4" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="177" name="Convert_264" type="Convert" version="opset1">
			<data destination_type="f32" />
			<input>
				<port id="0" precision="U8" />
			</input>
			<output>
				<port id="1" precision="FP32" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="178" name="Subtract_266" type="Subtract" version="opset1">
			<data auto_broadcast="numpy" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
				<port id="1" precision="FP32" />
			</input>
			<output>
				<port id="2" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="179" name="add.q:constant3" type="Const" version="opset1">
			<data element_type="f32" shape="" offset="408" size="4" />
			<output>
				<port id="0" precision="FP32" names="add.q:constant3" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="180" name="add.q" type="Multiply" version="opset1">
			<data auto_broadcast="numpy" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
				<port id="1" precision="FP32" />
			</input>
			<output>
				<port id="2" precision="FP32" names="add.q">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="181" name="ShapeOf_268" type="ShapeOf" version="opset3">
			<data output_type="i64" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>3</dim>
					<dim>32</dim>
					<dim>32</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="I64">
					<dim>4</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="182" name="Constant_269" type="Const" version="opset1">
			<data element_type="i64" shape="1" offset="240" size="8" />
			<output>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="183" name="Constant_270" type="Const" version="opset1">
			<data element_type="i64" shape="1" offset="384" size="8" />
			<output>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="184" name="Constant_271" type="Const" version="opset1">
			<data element_type="i64" shape="1" offset="384" size="8" />
			<output>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="185" name="Constant_273" type="Const" version="opset1">
			<data element_type="i64" shape="1" offset="240" size="8" />
			<output>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="186" name="resize:Shape" type="Slice" version="opset8">
			<input>
				<port id="0" precision="I64">
					<dim>4</dim>
				</port>
				<port id="1" precision="I64">
					<dim>1</dim>
				</port>
				<port id="2" precision="I64">
					<dim>1</dim>
				</port>
				<port id="3" precision="I64">
					<dim>1</dim>
				</port>
				<port id="4" precision="I64">
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="5" precision="I64" names="resize:Shape">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="187" name="resize:size" type="Const" version="opset1">
			<data element_type="i64" shape="1" offset="480" size="8" />
			<output>
				<port id="0" precision="I64" names="resize:size">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="188" name="Constant_275" type="Const" version="opset1">
			<data element_type="i64" shape="1" offset="392" size="8" />
			<output>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="189" name="Constant_276" type="Const" version="opset1">
			<data element_type="i64" shape="1" offset="976" size="8" />
			<output>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="190" name="Constant_277" type="Const" version="opset1">
			<data element_type="i64" shape="1" offset="384" size="8" />
			<output>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="191" name="Constant_279" type="Const" version="opset1">
			<data element_type="i64" shape="1" offset="240" size="8" />
			<output>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="192" name="resize:Shape2" type="Slice" version="opset8">
			<input>
				<port id="0" precision="I64">
					<dim>4</dim>
				</port>
				<port id="1" precision="I64">
					<dim>1</dim>
				</port>
				<port id="2" precision="I64">
					<dim>1</dim>
				</port>
				<port id="3" precision="I64">
					<dim>1</dim>
				</port>
				<port id="4" precision="I64">
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="5" precision="I64" names="resize:Shape2">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="193" name="resize:size2" type="Const" version="opset1">
			<data element_type="i64" shape="1" offset="384" size="8" />
			<output>
				<port id="0" precision="I64" names="resize:size2">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="194" name="resize:Add" type="Add" version="opset1">
			<data auto_broadcast="numpy" />
			<input>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
				<port id="1" precision="I64">
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="I64" names="resize:Add">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="195" name="resize:size3" type="Const" version="opset1">
			<data element_type="i64" shape="1" offset="392" size="8" />
			<output>
				<port id="0" precision="I64" names="resize:size3">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="196" name="resize:Div" type="Divide" version="opset1">
			<data auto_broadcast="numpy" m_pythondiv="false" />
			<input>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
				<port id="1" precision="I64">
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="I64" names="resize:Div">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="197" name="Constant_285" type="Const" version="opset1">
			<data element_type="i64" shape="1" offset="976" size="8" />
			<output>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="198" name="Constant_286" type="Const" version="opset1">
			<data element_type="i64" shape="1" offset="984" size="8" />
			<output>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="199" name="Constant_287" type="Const" version="opset1">
			<data element_type="i64" shape="1" offset="384" size="8" />
			<output>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="200" name="Constant_289" type="Const" version="opset1">
			<data element_type="i64" shape="1" offset="240" size="8" />
			<output>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="201" name="resize:Shape3" type="Slice" version="opset8">
			<input>
				<port id="0" precision="I64">
					<dim>4</dim>
				</port>
				<port id="1" precision="I64">
					<dim>1</dim>
				</port>
				<port id="2" precision="I64">
					<dim>1</dim>
				</port>
				<port id="3" precision="I64">
					<dim>1</dim>
				</port>
				<port id="4" precision="I64">
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="5" precision="I64" names="resize:Shape3">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="202" name="resize:size4" type="Const" version="opset1">
			<data element_type="i64" shape="1" offset="384" size="8" />
			<output>
				<port id="0" precision="I64" names="resize:size4">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="203" name="resize:Add2" type="Add" version="opset1">
			<data auto_broadcast="numpy" />
			<input>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
				<port id="1" precision="I64">
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="I64" names="resize:Add2">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="204" name="resize:size5" type="Const" version="opset1">
			<data element_type="i64" shape="1" offset="392" size="8" />
			<output>
				<port id="0" precision="I64" names="resize:size5">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="205" name="resize:Div2" type="Divide" version="opset1">
			<data auto_broadcast="numpy" m_pythondiv="false" />
			<input>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
				<port id="1" precision="I64">
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="I64" names="resize:Div2">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="206" name="resize:Concat" type="Concat" version="opset1">
			<data axis="0" />
			<input>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
				<port id="1" precision="I64">
					<dim>1</dim>
				</port>
				<port id="2" precision="I64">
					<dim>1</dim>
				</port>
				<port id="3" precision="I64">
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="4" precision="I64" names="resize:Concat">
					<dim>4</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="207" name="Constant_4496" type="Const" version="opset1">
			<data element_type="f32" shape="4" offset="992" size="16" />
			<output>
				<port id="0" precision="FP32">
					<dim>4</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="208" name="resize" type="Interpolate" version="opset4">
			<data mode="linear_onnx" shape_calculation_mode="sizes" coordinate_transformation_mode="align_corners" nearest_mode="round_prefer_floor" antialias="false" pads_begin="0, 0, 0, 0" pads_end="0, 0, 0, 0" cube_coeff="-0.75" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>8</dim>
					<dim>8</dim>
				</port>
				<port id="1" precision="I64">
					<dim>4</dim>
				</port>
				<port id="2" precision="FP32">
					<dim>4</dim>
				</port>
			</input>
			<output>
				<port id="3" precision="FP32" names="resize">
					<dim>1</dim>
					<dim>8</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="209" name="Constant_508" type="Const" version="opset1">
			<data element_type="f32" shape="" offset="8" size="4" />
			<output>
				<port id="0" precision="FP32" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="210" name="Constant_511" type="Const" version="opset1">
			<data element_type="f32" shape="" offset="400" size="4" />
			<output>
				<port id="0" precision="FP32" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="211" name="Constant_503" type="Const" version="opset1">
			<data element_type="f32" shape="" offset="8" size="4" />
			<output>
				<port id="0" precision="FP32" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="212" name="Constant_504" type="Const" version="opset1">
			<data element_type="f32" shape="" offset="12" size="4" />
			<output>
				<port id="0" precision="FP32" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="213" name="FakeQuantize_512" type="FakeQuantize" version="opset1">
			<data levels="256" auto_broadcast="numpy" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
				<port id="1" precision="FP32" />
				<port id="2" precision="FP32" />
				<port id="3" precision="FP32" />
				<port id="4" precision="FP32" />
			</input>
			<output>
				<port id="5" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="214" name="resize.q:QuantizeLinear" type="Convert" version="opset1">
			<data destination_type="u8" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="U8" names="resize.q:QuantizeLinear">
					<dim>1</dim>
					<dim>8</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="215" name="Convert_517" type="Convert" version="opset1">
			<data destination_type="f32" />
			<input>
				<port id="0" precision="U8">
					<dim>1</dim>
					<dim>8</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="216" name="resize.q:constant4" type="Const" version="opset1">
			<data element_type="u8" shape="" offset="404" size="1" />
			<output>
				<port id="0" precision="U8" names="resize.q:constant4" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="217" name="Convert_516" type="Convert" version="opset1">
			<data destination_type="f32" />
			<input>
				<port id="0" precision="U8" />
			</input>
			<output>
				<port id="1" precision="FP32" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="218" name="Subtract_518" type="Subtract" version="opset1">
			<data auto_broadcast="numpy" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
				<port id="1" precision="FP32" />
			</input>
			<output>
				<port id="2" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="219" name="resize.q:constant3" type="Const" version="opset1">
			<data element_type="f32" shape="" offset="408" size="4" />
			<output>
				<port id="0" precision="FP32" names="resize.q:constant3" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="220" name="resize.q" type="Multiply" version="opset1">
			<data auto_broadcast="numpy" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
				<port id="1" precision="FP32" />
			</input>
			<output>
				<port id="2" precision="FP32" names="resize.q">
					<dim>1</dim>
					<dim>8</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="221" name="concat" type="Concat" version="opset1">
			<data axis="1" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
				<port id="1" precision="FP32">
					<dim>1</dim>
					<dim>8</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32" names="concat">
					<dim>1</dim>
					<dim>16</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="222" name="Constant_528" type="Const" version="opset1">
			<data element_type="f32" shape="" offset="8" size="4" />
			<output>
				<port id="0" precision="FP32" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="223" name="Constant_531" type="Const" version="opset1">
			<data element_type="f32" shape="" offset="400" size="4" />
			<output>
				<port id="0" precision="FP32" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="224" name="Constant_523" type="Const" version="opset1">
			<data element_type="f32" shape="" offset="8" size="4" />
			<output>
				<port id="0" precision="FP32" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="225" name="Constant_524" type="Const" version="opset1">
			<data element_type="f32" shape="" offset="12" size="4" />
			<output>
				<port id="0" precision="FP32" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="226" name="FakeQuantize_532" type="FakeQuantize" version="opset1">
			<data levels="256" auto_broadcast="numpy" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>16</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
				<port id="1" precision="FP32" />
				<port id="2" precision="FP32" />
				<port id="3" precision="FP32" />
				<port id="4" precision="FP32" />
			</input>
			<output>
				<port id="5" precision="FP32">
					<dim>1</dim>
					<dim>16</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="227" name="concat.q:QuantizeLinear" type="Convert" version="opset1">
			<data destination_type="u8" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>16</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="U8" names="concat.q:QuantizeLinear">
					<dim>1</dim>
					<dim>16</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="228" name="Convert_537" type="Convert" version="opset1">
			<data destination_type="f32" />
			<input>
				<port id="0" precision="U8">
					<dim>1</dim>
					<dim>16</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="FP32">
					<dim>1</dim>
					<dim>16</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="229" name="concat.q:constant4" type="Const" version="opset1">
			<data element_type="u8" shape="" offset="404" size="1" />
			<output>
				<port id="0" precision="U8" names="concat.q:constant4" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="230" name="Convert_536" type="Convert" version="opset1">
			<data destination_type="f32" />
			<input>
				<port id="0" precision="U8" />
			</input>
			<output>
				<port id="1" precision="FP32" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="231" name="Subtract_538" type="Subtract" version="opset1">
			<data auto_broadcast="numpy" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>16</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
				<port id="1" precision="FP32" />
			</input>
			<output>
				<port id="2" precision="FP32">
					<dim>1</dim>
					<dim>16</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="232" name="concat.q:constant3" type="Const" version="opset1">
			<data element_type="f32" shape="" offset="408" size="4" />
			<output>
				<port id="0" precision="FP32" names="concat.q:constant3" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="233" name="concat.q" type="Multiply" version="opset1">
			<data auto_broadcast="numpy" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>16</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
				<port id="1" precision="FP32" />
			</input>
			<output>
				<port id="2" precision="FP32" names="concat.q">
					<dim>1</dim>
					<dim>16</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="234" name="last_conv:weight" type="Const" version="opset1">
			<data element_type="i8" shape="4, 16, 1, 1" offset="1008" size="64" />
			<output>
				<port id="0" precision="I8" names="last_conv:weight">
					<dim>4</dim>
					<dim>16</dim>
					<dim>1</dim>
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="235" name="Convert_548" type="Convert" version="opset1">
			<data destination_type="f32" />
			<input>
				<port id="0" precision="I8">
					<dim>4</dim>
					<dim>16</dim>
					<dim>1</dim>
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="FP32">
					<dim>4</dim>
					<dim>16</dim>
					<dim>1</dim>
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="236" name="last_conv:constant" type="Const" version="opset1">
			<data element_type="i8" shape="4" offset="8" size="4" />
			<output>
				<port id="0" precision="I8" names="last_conv:constant">
					<dim>4</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="237" name="Convert_543" type="Convert" version="opset1">
			<data destination_type="f32" />
			<input>
				<port id="0" precision="I8">
					<dim>4</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="FP32">
					<dim>4</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="238" name="Constant_546" type="Const" version="opset1">
			<data element_type="i64" shape="4" offset="1072" size="32" />
			<output>
				<port id="0" precision="I64">
					<dim>4</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="239" name="Reshape_547" type="Reshape" version="opset1">
			<data special_zero="true" />
			<input>
				<port id="0" precision="FP32">
					<dim>4</dim>
				</port>
				<port id="1" precision="I64">
					<dim>4</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32">
					<dim>4</dim>
					<dim>1</dim>
					<dim>1</dim>
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="240" name="Subtract_549" type="Subtract" version="opset1">
			<data auto_broadcast="numpy" />
			<input>
				<port id="0" precision="FP32">
					<dim>4</dim>
					<dim>16</dim>
					<dim>1</dim>
					<dim>1</dim>
				</port>
				<port id="1" precision="FP32">
					<dim>4</dim>
					<dim>1</dim>
					<dim>1</dim>
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32">
					<dim>4</dim>
					<dim>16</dim>
					<dim>1</dim>
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="241" name="last_conv:weight_scale" type="Const" version="opset1">
			<data element_type="f32" shape="4" offset="1104" size="16" />
			<output>
				<port id="0" precision="FP32" names="last_conv:weight_scale">
					<dim>4</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="242" name="Constant_544" type="Const" version="opset1">
			<data element_type="i64" shape="4" offset="1072" size="32" />
			<output>
				<port id="0" precision="I64">
					<dim>4</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="243" name="Reshape_545" type="Reshape" version="opset1">
			<data special_zero="true" />
			<input>
				<port id="0" precision="FP32">
					<dim>4</dim>
				</port>
				<port id="1" precision="I64">
					<dim>4</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32">
					<dim>4</dim>
					<dim>1</dim>
					<dim>1</dim>
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="244" name="last_conv:DequantizeLinear" type="Multiply" version="opset1">
			<data auto_broadcast="numpy" />
			<input>
				<port id="0" precision="FP32">
					<dim>4</dim>
					<dim>16</dim>
					<dim>1</dim>
					<dim>1</dim>
				</port>
				<port id="1" precision="FP32">
					<dim>4</dim>
					<dim>1</dim>
					<dim>1</dim>
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32" names="last_conv:DequantizeLinear">
					<dim>4</dim>
					<dim>16</dim>
					<dim>1</dim>
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="245" name="last_conv/WithoutBiases" type="Convolution" version="opset1">
			<data strides="1, 1" dilations="1, 1" pads_begin="0, 0" pads_end="0, 0" auto_pad="explicit" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>16</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
				<port id="1" precision="FP32">
					<dim>4</dim>
					<dim>16</dim>
					<dim>1</dim>
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32">
					<dim>1</dim>
					<dim>4</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="246" name="last_conv:bias" type="Const" version="opset1">
			<data element_type="i32" shape="4" offset="1120" size="16" />
			<output>
				<port id="0" precision="I32" names="last_conv:bias">
					<dim>4</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="247" name="Convert_555" type="Convert" version="opset1">
			<data destination_type="f32" />
			<input>
				<port id="0" precision="I32">
					<dim>4</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="FP32">
					<dim>4</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="248" name="last_conv:constant2" type="Const" version="opset1">
			<data element_type="f32" shape="4" offset="1136" size="16" />
			<output>
				<port id="0" precision="FP32" names="last_conv:constant2">
					<dim>4</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="249" name="Constant_2751" type="Const" version="opset1">
			<data element_type="i64" shape="1" offset="376" size="8" />
			<output>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="250" name="Reshape_554" type="Reshape" version="opset1">
			<data special_zero="true" />
			<input>
				<port id="0" precision="FP32">
					<dim>4</dim>
				</port>
				<port id="1" precision="I64">
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32">
					<dim>4</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="251" name="last_conv:DequantizeLinear2" type="Multiply" version="opset1">
			<data auto_broadcast="numpy" />
			<input>
				<port id="0" precision="FP32">
					<dim>4</dim>
				</port>
				<port id="1" precision="FP32">
					<dim>4</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32" names="last_conv:DequantizeLinear2">
					<dim>4</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="252" name="Constant_560" type="Const" version="opset1">
			<data element_type="i64" shape="1" offset="384" size="8" />
			<output>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="253" name="ShapeOf_566" type="ShapeOf" version="opset3">
			<data output_type="i64" />
			<input>
				<port id="0" precision="FP32">
					<dim>4</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="I64">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="254" name="ShapeOf_558" type="ShapeOf" version="opset3">
			<data output_type="i64" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>4</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="I64">
					<dim>4</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="255" name="ShapeOf_559" type="ShapeOf" version="opset3">
			<data output_type="i64" />
			<input>
				<port id="0" precision="I64">
					<dim>4</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="I64">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="256" name="Constant_561" type="Const" version="opset1">
			<data element_type="i64" shape="1" offset="392" size="8" />
			<output>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="257" name="Subtract_562" type="Subtract" version="opset1">
			<data auto_broadcast="numpy" />
			<input>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
				<port id="1" precision="I64">
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="I64">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="258" name="Broadcast_563" type="Broadcast" version="opset3">
			<data mode="numpy" />
			<input>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
				<port id="1" precision="I64">
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="I64">
					<dim>2</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="259" name="Concat_567" type="Concat" version="opset1">
			<data axis="0" />
			<input>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
				<port id="1" precision="I64">
					<dim>1</dim>
				</port>
				<port id="2" precision="I64">
					<dim>2</dim>
				</port>
			</input>
			<output>
				<port id="3" precision="I64">
					<dim>4</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="260" name="Reshape_568" type="Reshape" version="opset1">
			<data special_zero="false" />
			<input>
				<port id="0" precision="FP32">
					<dim>4</dim>
				</port>
				<port id="1" precision="I64">
					<dim>4</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32">
					<dim>1</dim>
					<dim>4</dim>
					<dim>1</dim>
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="261" name="last_conv" type="Add" version="opset1">
			<data auto_broadcast="numpy" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>4</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
				<port id="1" precision="FP32">
					<dim>1</dim>
					<dim>4</dim>
					<dim>1</dim>
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32" names="last_conv">
					<dim>1</dim>
					<dim>4</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="262" name="Constant_577" type="Const" version="opset1">
			<data element_type="f32" shape="" offset="1152" size="4" />
			<output>
				<port id="0" precision="FP32" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="263" name="Constant_580" type="Const" version="opset1">
			<data element_type="f32" shape="" offset="1156" size="4" />
			<output>
				<port id="0" precision="FP32" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="264" name="Constant_572" type="Const" version="opset1">
			<data element_type="f32" shape="" offset="8" size="4" />
			<output>
				<port id="0" precision="FP32" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="265" name="Constant_573" type="Const" version="opset1">
			<data element_type="f32" shape="" offset="12" size="4" />
			<output>
				<port id="0" precision="FP32" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="266" name="FakeQuantize_581" type="FakeQuantize" version="opset1">
			<data levels="256" auto_broadcast="numpy" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>4</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
				<port id="1" precision="FP32" />
				<port id="2" precision="FP32" />
				<port id="3" precision="FP32" />
				<port id="4" precision="FP32" />
			</input>
			<output>
				<port id="5" precision="FP32">
					<dim>1</dim>
					<dim>4</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="267" name="last_conv.q:QuantizeLinear" type="Convert" version="opset1">
			<data destination_type="u8" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>4</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="U8" names="last_conv.q:QuantizeLinear">
					<dim>1</dim>
					<dim>4</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="268" name="Convert_586" type="Convert" version="opset1">
			<data destination_type="f32" />
			<input>
				<port id="0" precision="U8">
					<dim>1</dim>
					<dim>4</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="FP32">
					<dim>1</dim>
					<dim>4</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="269" name="last_conv.q:constant4" type="Const" version="opset1">
			<data element_type="u8" shape="" offset="16" size="1" />
			<output>
				<port id="0" precision="U8" names="last_conv.q:constant4" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="270" name="Convert_585" type="Convert" version="opset1">
			<data destination_type="f32" />
			<input>
				<port id="0" precision="U8" />
			</input>
			<output>
				<port id="1" precision="FP32" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="271" name="Subtract_587" type="Subtract" version="opset1">
			<data auto_broadcast="numpy" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>4</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
				<port id="1" precision="FP32" />
			</input>
			<output>
				<port id="2" precision="FP32">
					<dim>1</dim>
					<dim>4</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="272" name="last_conv.q:constant3" type="Const" version="opset1">
			<data element_type="f32" shape="" offset="1160" size="4" />
			<output>
				<port id="0" precision="FP32" names="last_conv.q:constant3" />
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="273" name="last_conv.q" type="Multiply" version="opset1">
			<data auto_broadcast="numpy" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>4</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
				<port id="1" precision="FP32" />
			</input>
			<output>
				<port id="2" precision="FP32" names="last_conv.q">
					<dim>1</dim>
					<dim>4</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="274" name="resize_2:size" type="Const" version="opset1">
			<data element_type="i64" shape="1" offset="384" size="8" />
			<output>
				<port id="0" precision="I64" names="resize_2:size">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="275" name="resize_2:size2" type="Const" version="opset1">
			<data element_type="i64" shape="1" offset="376" size="8" />
			<output>
				<port id="0" precision="I64" names="resize_2:size2">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="276" name="resize_2:size3" type="Const" version="opset1">
			<data element_type="i64" shape="1" offset="384" size="8" />
			<output>
				<port id="0" precision="I64" names="resize_2:size3">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="277" name="resize_2:Concat" type="Concat" version="opset1">
			<data axis="0" />
			<input>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
				<port id="1" precision="I64">
					<dim>1</dim>
				</port>
				<port id="2" precision="I64">
					<dim>1</dim>
				</port>
				<port id="3" precision="I64">
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="4" precision="I64" names="resize_2:Concat">
					<dim>4</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="278" name="resize_2:Reshape" type="Reshape" version="opset1">
			<data special_zero="true" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>4</dim>
					<dim>16</dim>
					<dim>16</dim>
				</port>
				<port id="1" precision="I64">
					<dim>4</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32" names="resize_2:Reshape">
					<dim>1</dim>
					<dim>64</dim>
					<dim>1</dim>
					<dim>16</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="279" name="resize_2:size4" type="Const" version="opset1">
			<data element_type="i64" shape="1" offset="384" size="8" />
			<output>
				<port id="0" precision="I64" names="resize_2:size4">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="280" name="resize_2:Mul" type="Multiply" version="opset1">
			<data auto_broadcast="numpy" />
			<input>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
				<port id="1" precision="I64">
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="I64" names="resize_2:Mul">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="281" name="resize_2:size5" type="Const" version="opset1">
			<data element_type="i64" shape="1" offset="984" size="8" />
			<output>
				<port id="0" precision="I64" names="resize_2:size5">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="282" name="resize_2:Mul2" type="Multiply" version="opset1">
			<data auto_broadcast="numpy" />
			<input>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
				<port id="1" precision="I64">
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="I64" names="resize_2:Mul2">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="283" name="resize_2:size6" type="Const" version="opset1">
			<data element_type="i64" shape="1" offset="384" size="8" />
			<output>
				<port id="0" precision="I64" names="resize_2:size6">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="284" name="resize_2:Concat2" type="Concat" version="opset1">
			<data axis="0" />
			<input>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
				<port id="1" precision="I64">
					<dim>1</dim>
				</port>
				<port id="2" precision="I64">
					<dim>1</dim>
				</port>
				<port id="3" precision="I64">
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="4" precision="I64" names="resize_2:Concat2">
					<dim>4</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="285" name="Constant_4500" type="Const" version="opset1">
			<data element_type="f32" shape="4" offset="992" size="16" />
			<output>
				<port id="0" precision="FP32">
					<dim>4</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="286" name="resize_2:Resize" type="Interpolate" version="opset4">
			<data mode="linear_onnx" shape_calculation_mode="sizes" coordinate_transformation_mode="align_corners" nearest_mode="round_prefer_floor" antialias="false" pads_begin="0, 0, 0, 0" pads_end="0, 0, 0, 0" cube_coeff="-0.75" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>64</dim>
					<dim>1</dim>
					<dim>16</dim>
				</port>
				<port id="1" precision="I64">
					<dim>4</dim>
				</port>
				<port id="2" precision="FP32">
					<dim>4</dim>
				</port>
			</input>
			<output>
				<port id="3" precision="FP32" names="resize_2:Resize">
					<dim>1</dim>
					<dim>64</dim>
					<dim>1</dim>
					<dim>32</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="287" name="resize_2:size7" type="Const" version="opset1">
			<data element_type="i64" shape="1" offset="376" size="8" />
			<output>
				<port id="0" precision="I64" names="resize_2:size7">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="288" name="resize_2:size8" type="Const" version="opset1">
			<data element_type="i64" shape="1" offset="384" size="8" />
			<output>
				<port id="0" precision="I64" names="resize_2:size8">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="289" name="resize_2:Concat3" type="Concat" version="opset1">
			<data axis="0" />
			<input>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
				<port id="1" precision="I64">
					<dim>1</dim>
				</port>
				<port id="2" precision="I64">
					<dim>1</dim>
				</port>
				<port id="3" precision="I64">
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="4" precision="I64" names="resize_2:Concat3">
					<dim>4</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="290" name="resize_2:Reshape2" type="Reshape" version="opset1">
			<data special_zero="true" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>64</dim>
					<dim>1</dim>
					<dim>32</dim>
				</port>
				<port id="1" precision="I64">
					<dim>4</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32" names="resize_2:Reshape2">
					<dim>4</dim>
					<dim>16</dim>
					<dim>1</dim>
					<dim>32</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="291" name="Constant_1037" type="Const" version="opset1">
			<data element_type="i64" shape="4" offset="1168" size="32" />
			<output>
				<port id="0" precision="I64">
					<dim>4</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="292" name="resize_2:Transpose" type="Transpose" version="opset1">
			<input>
				<port id="0" precision="FP32">
					<dim>4</dim>
					<dim>16</dim>
					<dim>1</dim>
					<dim>32</dim>
				</port>
				<port id="1" precision="I64">
					<dim>4</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32" names="resize_2:Transpose">
					<dim>4</dim>
					<dim>32</dim>
					<dim>16</dim>
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="293" name="resize_2:size9" type="Const" version="opset1">
			<data element_type="i64" shape="1" offset="984" size="8" />
			<output>
				<port id="0" precision="I64" names="resize_2:size9">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="294" name="resize_2:Mul3" type="Multiply" version="opset1">
			<data auto_broadcast="numpy" />
			<input>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
				<port id="1" precision="I64">
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="I64" names="resize_2:Mul3">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="295" name="resize_2:size10" type="Const" version="opset1">
			<data element_type="i64" shape="1" offset="384" size="8" />
			<output>
				<port id="0" precision="I64" names="resize_2:size10">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="296" name="resize_2:Concat4" type="Concat" version="opset1">
			<data axis="0" />
			<input>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
				<port id="1" precision="I64">
					<dim>1</dim>
				</port>
				<port id="2" precision="I64">
					<dim>1</dim>
				</port>
				<port id="3" precision="I64">
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="4" precision="I64" names="resize_2:Concat4">
					<dim>4</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="297" name="Constant_4504" type="Const" version="opset1">
			<data element_type="f32" shape="4" offset="992" size="16" />
			<output>
				<port id="0" precision="FP32">
					<dim>4</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="298" name="resize_2:Resize2" type="Interpolate" version="opset4">
			<data mode="linear_onnx" shape_calculation_mode="sizes" coordinate_transformation_mode="align_corners" nearest_mode="round_prefer_floor" antialias="false" pads_begin="0, 0, 0, 0" pads_end="0, 0, 0, 0" cube_coeff="-0.75" />
			<input>
				<port id="0" precision="FP32">
					<dim>4</dim>
					<dim>32</dim>
					<dim>16</dim>
					<dim>1</dim>
				</port>
				<port id="1" precision="I64">
					<dim>4</dim>
				</port>
				<port id="2" precision="FP32">
					<dim>4</dim>
				</port>
			</input>
			<output>
				<port id="3" precision="FP32" names="resize_2:Resize2">
					<dim>4</dim>
					<dim>32</dim>
					<dim>32</dim>
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="299" name="Constant_1110" type="Const" version="opset1">
			<data element_type="i64" shape="4" offset="1200" size="32" />
			<output>
				<port id="0" precision="I64">
					<dim>4</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="300" name="resize_2:Transpose2" type="Transpose" version="opset1">
			<input>
				<port id="0" precision="FP32">
					<dim>4</dim>
					<dim>32</dim>
					<dim>32</dim>
					<dim>1</dim>
				</port>
				<port id="1" precision="I64">
					<dim>4</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32" names="resize_2:Transpose2">
					<dim>4</dim>
					<dim>32</dim>
					<dim>1</dim>
					<dim>32</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="301" name="resize_2:size11" type="Const" version="opset1">
			<data element_type="i64" shape="1" offset="984" size="8" />
			<output>
				<port id="0" precision="I64" names="resize_2:size11">
					<dim>1</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="302" name="resize_2:Concat5" type="Concat" version="opset1">
			<data axis="0" />
			<input>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
				<port id="1" precision="I64">
					<dim>1</dim>
				</port>
				<port id="2" precision="I64">
					<dim>1</dim>
				</port>
				<port id="3" precision="I64">
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="4" precision="I64" names="resize_2:Concat5">
					<dim>4</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="303" name="resize_2" type="Reshape" version="opset1">
			<data special_zero="true" />
			<input>
				<port id="0" precision="FP32">
					<dim>4</dim>
					<dim>32</dim>
					<dim>1</dim>
					<dim>32</dim>
				</port>
				<port id="1" precision="I64">
					<dim>4</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32" names="resize_2">
					<dim>1</dim>
					<dim>4</dim>
					<dim>32</dim>
					<dim>32</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="304" name="predicted_scores" type="Identity" version="opset16">
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>4</dim>
					<dim>32</dim>
					<dim>32</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="FP32" names="predicted_scores">
					<dim>1</dim>
					<dim>4</dim>
					<dim>32</dim>
					<dim>32</dim>
				</port>
			</output>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
		<layer id="305" name="predicted_scores/sink_port_0" type="Result" version="opset1" output_names="predicted_scores">
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>4</dim>
					<dim>32</dim>
					<dim>32</dim>
				</port>
			</input>
		<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" /></rt_info></layer>
	</layers>
	<edges>
		<edge from-layer="0" from-port="0" to-layer="5" to-port="0" />
		<edge from-layer="0" from-port="0" to-layer="181" to-port="0" />
		<edge from-layer="1" from-port="0" to-layer="5" to-port="1" />
		<edge from-layer="2" from-port="0" to-layer="5" to-port="2" />
		<edge from-layer="3" from-port="0" to-layer="5" to-port="3" />
		<edge from-layer="4" from-port="0" to-layer="5" to-port="4" />
		<edge from-layer="5" from-port="5" to-layer="6" to-port="0" />
		<edge from-layer="6" from-port="1" to-layer="7" to-port="0" />
		<edge from-layer="7" from-port="1" to-layer="10" to-port="0" />
		<edge from-layer="8" from-port="0" to-layer="9" to-port="0" />
		<edge from-layer="9" from-port="1" to-layer="10" to-port="1" />
		<edge from-layer="10" from-port="2" to-layer="12" to-port="0" />
		<edge from-layer="11" from-port="0" to-layer="12" to-port="1" />
		<edge from-layer="12" from-port="2" to-layer="24" to-port="0" />
		<edge from-layer="13" from-port="0" to-layer="14" to-port="0" />
		<edge from-layer="14" from-port="1" to-layer="19" to-port="0" />
		<edge from-layer="15" from-port="0" to-layer="16" to-port="0" />
		<edge from-layer="16" from-port="1" to-layer="18" to-port="0" />
		<edge from-layer="17" from-port="0" to-layer="18" to-port="1" />
		<edge from-layer="18" from-port="2" to-layer="19" to-port="1" />
		<edge from-layer="19" from-port="2" to-layer="23" to-port="0" />
		<edge from-layer="20" from-port="0" to-layer="22" to-port="0" />
		<edge from-layer="21" from-port="0" to-layer="22" to-port="1" />
		<edge from-layer="22" from-port="2" to-layer="23" to-port="1" />
		<edge from-layer="23" from-port="2" to-layer="24" to-port="1" />
		<edge from-layer="24" from-port="2" to-layer="33" to-port="0" />
		<edge from-layer="24" from-port="2" to-layer="40" to-port="0" />
		<edge from-layer="25" from-port="0" to-layer="26" to-port="0" />
		<edge from-layer="26" from-port="1" to-layer="30" to-port="0" />
		<edge from-layer="27" from-port="0" to-layer="29" to-port="0" />
		<edge from-layer="28" from-port="0" to-layer="29" to-port="1" />
		<edge from-layer="29" from-port="2" to-layer="30" to-port="1" />
		<edge from-layer="30" from-port="2" to-layer="32" to-port="0" />
		<edge from-layer="30" from-port="2" to-layer="39" to-port="0" />
		<edge from-layer="31" from-port="0" to-layer="38" to-port="0" />
		<edge from-layer="31" from-port="0" to-layer="37" to-port="0" />
		<edge from-layer="32" from-port="1" to-layer="38" to-port="1" />
		<edge from-layer="33" from-port="1" to-layer="34" to-port="0" />
		<edge from-layer="34" from-port="1" to-layer="36" to-port="0" />
		<edge from-layer="35" from-port="0" to-layer="36" to-port="1" />
		<edge from-layer="36" from-port="2" to-layer="37" to-port="1" />
		<edge from-layer="37" from-port="2" to-layer="38" to-port="2" />
		<edge from-layer="38" from-port="3" to-layer="39" to-port="1" />
		<edge from-layer="39" from-port="2" to-layer="40" to-port="1" />
		<edge from-layer="40" from-port="2" to-layer="41" to-port="0" />
		<edge from-layer="41" from-port="1" to-layer="46" to-port="0" />
		<edge from-layer="42" from-port="0" to-layer="46" to-port="1" />
		<edge from-layer="43" from-port="0" to-layer="46" to-port="2" />
		<edge from-layer="44" from-port="0" to-layer="46" to-port="3" />
		<edge from-layer="45" from-port="0" to-layer="46" to-port="4" />
		<edge from-layer="46" from-port="5" to-layer="47" to-port="0" />
		<edge from-layer="47" from-port="1" to-layer="48" to-port="0" />
		<edge from-layer="48" from-port="1" to-layer="51" to-port="0" />
		<edge from-layer="49" from-port="0" to-layer="50" to-port="0" />
		<edge from-layer="50" from-port="1" to-layer="51" to-port="1" />
		<edge from-layer="51" from-port="2" to-layer="53" to-port="0" />
		<edge from-layer="52" from-port="0" to-layer="53" to-port="1" />
		<edge from-layer="53" from-port="2" to-layer="221" to-port="1" />
		<edge from-layer="53" from-port="2" to-layer="54" to-port="0" />
		<edge from-layer="54" from-port="1" to-layer="59" to-port="0" />
		<edge from-layer="55" from-port="0" to-layer="59" to-port="1" />
		<edge from-layer="56" from-port="0" to-layer="59" to-port="2" />
		<edge from-layer="57" from-port="0" to-layer="59" to-port="3" />
		<edge from-layer="58" from-port="0" to-layer="59" to-port="4" />
		<edge from-layer="59" from-port="5" to-layer="60" to-port="0" />
		<edge from-layer="60" from-port="1" to-layer="61" to-port="0" />
		<edge from-layer="61" from-port="1" to-layer="64" to-port="0" />
		<edge from-layer="62" from-port="0" to-layer="63" to-port="0" />
		<edge from-layer="63" from-port="1" to-layer="64" to-port="1" />
		<edge from-layer="64" from-port="2" to-layer="66" to-port="0" />
		<edge from-layer="65" from-port="0" to-layer="66" to-port="1" />
		<edge from-layer="66" from-port="2" to-layer="89" to-port="0" />
		<edge from-layer="66" from-port="2" to-layer="168" to-port="0" />
		<edge from-layer="67" from-port="0" to-layer="153" to-port="0" />
		<edge from-layer="68" from-port="0" to-layer="152" to-port="0" />
		<edge from-layer="69" from-port="0" to-layer="70" to-port="0" />
		<edge from-layer="70" from-port="1" to-layer="71" to-port="0" />
		<edge from-layer="71" from-port="1" to-layer="76" to-port="0" />
		<edge from-layer="72" from-port="0" to-layer="73" to-port="0" />
		<edge from-layer="73" from-port="1" to-layer="75" to-port="0" />
		<edge from-layer="74" from-port="0" to-layer="75" to-port="1" />
		<edge from-layer="75" from-port="2" to-layer="76" to-port="1" />
		<edge from-layer="76" from-port="2" to-layer="80" to-port="0" />
		<edge from-layer="77" from-port="0" to-layer="79" to-port="0" />
		<edge from-layer="78" from-port="0" to-layer="79" to-port="1" />
		<edge from-layer="79" from-port="2" to-layer="80" to-port="1" />
		<edge from-layer="80" from-port="2" to-layer="88" to-port="0" />
		<edge from-layer="80" from-port="2" to-layer="82" to-port="0" />
		<edge from-layer="81" from-port="0" to-layer="87" to-port="0" />
		<edge from-layer="81" from-port="0" to-layer="86" to-port="1" />
		<edge from-layer="82" from-port="1" to-layer="85" to-port="0" />
		<edge from-layer="83" from-port="0" to-layer="85" to-port="1" />
		<edge from-layer="84" from-port="0" to-layer="85" to-port="2" />
		<edge from-layer="85" from-port="4" to-layer="87" to-port="2" />
		<edge from-layer="85" from-port="3" to-layer="86" to-port="0" />
		<edge from-layer="86" from-port="2" to-layer="87" to-port="1" />
		<edge from-layer="87" from-port="3" to-layer="88" to-port="1" />
		<edge from-layer="88" from-port="2" to-layer="89" to-port="1" />
		<edge from-layer="89" from-port="2" to-layer="105" to-port="0" />
		<edge from-layer="89" from-port="2" to-layer="98" to-port="0" />
		<edge from-layer="90" from-port="0" to-layer="91" to-port="0" />
		<edge from-layer="91" from-port="1" to-layer="95" to-port="0" />
		<edge from-layer="92" from-port="0" to-layer="94" to-port="0" />
		<edge from-layer="93" from-port="0" to-layer="94" to-port="1" />
		<edge from-layer="94" from-port="2" to-layer="95" to-port="1" />
		<edge from-layer="95" from-port="2" to-layer="97" to-port="0" />
		<edge from-layer="95" from-port="2" to-layer="104" to-port="0" />
		<edge from-layer="96" from-port="0" to-layer="102" to-port="0" />
		<edge from-layer="96" from-port="0" to-layer="103" to-port="0" />
		<edge from-layer="97" from-port="1" to-layer="103" to-port="1" />
		<edge from-layer="98" from-port="1" to-layer="99" to-port="0" />
		<edge from-layer="99" from-port="1" to-layer="101" to-port="0" />
		<edge from-layer="100" from-port="0" to-layer="101" to-port="1" />
		<edge from-layer="101" from-port="2" to-layer="102" to-port="1" />
		<edge from-layer="102" from-port="2" to-layer="103" to-port="2" />
		<edge from-layer="103" from-port="3" to-layer="104" to-port="1" />
		<edge from-layer="104" from-port="2" to-layer="105" to-port="1" />
		<edge from-layer="105" from-port="2" to-layer="106" to-port="0" />
		<edge from-layer="106" from-port="1" to-layer="111" to-port="0" />
		<edge from-layer="107" from-port="0" to-layer="111" to-port="1" />
		<edge from-layer="108" from-port="0" to-layer="111" to-port="2" />
		<edge from-layer="109" from-port="0" to-layer="111" to-port="3" />
		<edge from-layer="110" from-port="0" to-layer="111" to-port="4" />
		<edge from-layer="111" from-port="5" to-layer="112" to-port="0" />
		<edge from-layer="112" from-port="1" to-layer="113" to-port="0" />
		<edge from-layer="113" from-port="1" to-layer="116" to-port="0" />
		<edge from-layer="114" from-port="0" to-layer="115" to-port="0" />
		<edge from-layer="115" from-port="1" to-layer="116" to-port="1" />
		<edge from-layer="116" from-port="2" to-layer="118" to-port="0" />
		<edge from-layer="117" from-port="0" to-layer="118" to-port="1" />
		<edge from-layer="118" from-port="2" to-layer="131" to-port="0" />
		<edge from-layer="119" from-port="0" to-layer="120" to-port="0" />
		<edge from-layer="120" from-port="1" to-layer="121" to-port="0" />
		<edge from-layer="121" from-port="1" to-layer="126" to-port="0" />
		<edge from-layer="122" from-port="0" to-layer="123" to-port="0" />
		<edge from-layer="123" from-port="1" to-layer="125" to-port="0" />
		<edge from-layer="124" from-port="0" to-layer="125" to-port="1" />
		<edge from-layer="125" from-port="2" to-layer="126" to-port="1" />
		<edge from-layer="126" from-port="2" to-layer="130" to-port="0" />
		<edge from-layer="127" from-port="0" to-layer="129" to-port="0" />
		<edge from-layer="128" from-port="0" to-layer="129" to-port="1" />
		<edge from-layer="129" from-port="2" to-layer="130" to-port="1" />
		<edge from-layer="130" from-port="2" to-layer="131" to-port="1" />
		<edge from-layer="131" from-port="2" to-layer="147" to-port="0" />
		<edge from-layer="131" from-port="2" to-layer="140" to-port="0" />
		<edge from-layer="132" from-port="0" to-layer="133" to-port="0" />
		<edge from-layer="133" from-port="1" to-layer="137" to-port="0" />
		<edge from-layer="134" from-port="0" to-layer="136" to-port="0" />
		<edge from-layer="135" from-port="0" to-layer="136" to-port="1" />
		<edge from-layer="136" from-port="2" to-layer="137" to-port="1" />
		<edge from-layer="137" from-port="2" to-layer="139" to-port="0" />
		<edge from-layer="137" from-port="2" to-layer="146" to-port="0" />
		<edge from-layer="138" from-port="0" to-layer="145" to-port="0" />
		<edge from-layer="138" from-port="0" to-layer="144" to-port="0" />
		<edge from-layer="139" from-port="1" to-layer="145" to-port="1" />
		<edge from-layer="140" from-port="1" to-layer="141" to-port="0" />
		<edge from-layer="141" from-port="1" to-layer="143" to-port="0" />
		<edge from-layer="142" from-port="0" to-layer="143" to-port="1" />
		<edge from-layer="143" from-port="2" to-layer="144" to-port="1" />
		<edge from-layer="144" from-port="2" to-layer="145" to-port="2" />
		<edge from-layer="145" from-port="3" to-layer="146" to-port="1" />
		<edge from-layer="146" from-port="2" to-layer="147" to-port="1" />
		<edge from-layer="147" from-port="2" to-layer="148" to-port="0" />
		<edge from-layer="148" from-port="1" to-layer="150" to-port="0" />
		<edge from-layer="149" from-port="0" to-layer="150" to-port="1" />
		<edge from-layer="150" from-port="2" to-layer="151" to-port="0" />
		<edge from-layer="151" from-port="1" to-layer="152" to-port="1" />
		<edge from-layer="152" from-port="2" to-layer="153" to-port="1" />
		<edge from-layer="153" from-port="2" to-layer="155" to-port="0" />
		<edge from-layer="154" from-port="0" to-layer="155" to-port="1" />
		<edge from-layer="155" from-port="2" to-layer="160" to-port="0" />
		<edge from-layer="156" from-port="0" to-layer="160" to-port="1" />
		<edge from-layer="157" from-port="0" to-layer="160" to-port="2" />
		<edge from-layer="158" from-port="0" to-layer="160" to-port="3" />
		<edge from-layer="159" from-port="0" to-layer="160" to-port="4" />
		<edge from-layer="160" from-port="5" to-layer="161" to-port="0" />
		<edge from-layer="161" from-port="1" to-layer="162" to-port="0" />
		<edge from-layer="162" from-port="1" to-layer="165" to-port="0" />
		<edge from-layer="163" from-port="0" to-layer="164" to-port="0" />
		<edge from-layer="164" from-port="1" to-layer="165" to-port="1" />
		<edge from-layer="165" from-port="2" to-layer="167" to-port="0" />
		<edge from-layer="166" from-port="0" to-layer="167" to-port="1" />
		<edge from-layer="167" from-port="2" to-layer="168" to-port="1" />
		<edge from-layer="168" from-port="2" to-layer="173" to-port="0" />
		<edge from-layer="169" from-port="0" to-layer="173" to-port="1" />
		<edge from-layer="170" from-port="0" to-layer="173" to-port="2" />
		<edge from-layer="171" from-port="0" to-layer="173" to-port="3" />
		<edge from-layer="172" from-port="0" to-layer="173" to-port="4" />
		<edge from-layer="173" from-port="5" to-layer="174" to-port="0" />
		<edge from-layer="174" from-port="1" to-layer="175" to-port="0" />
		<edge from-layer="175" from-port="1" to-layer="178" to-port="0" />
		<edge from-layer="176" from-port="0" to-layer="177" to-port="0" />
		<edge from-layer="177" from-port="1" to-layer="178" to-port="1" />
		<edge from-layer="178" from-port="2" to-layer="180" to-port="0" />
		<edge from-layer="179" from-port="0" to-layer="180" to-port="1" />
		<edge from-layer="180" from-port="2" to-layer="208" to-port="0" />
		<edge from-layer="181" from-port="1" to-layer="186" to-port="0" />
		<edge from-layer="181" from-port="1" to-layer="192" to-port="0" />
		<edge from-layer="181" from-port="1" to-layer="201" to-port="0" />
		<edge from-layer="182" from-port="0" to-layer="186" to-port="1" />
		<edge from-layer="183" from-port="0" to-layer="186" to-port="2" />
		<edge from-layer="184" from-port="0" to-layer="186" to-port="3" />
		<edge from-layer="185" from-port="0" to-layer="186" to-port="4" />
		<edge from-layer="186" from-port="5" to-layer="280" to-port="0" />
		<edge from-layer="186" from-port="5" to-layer="294" to-port="0" />
		<edge from-layer="186" from-port="5" to-layer="302" to-port="0" />
		<edge from-layer="186" from-port="5" to-layer="206" to-port="0" />
		<edge from-layer="187" from-port="0" to-layer="206" to-port="1" />
		<edge from-layer="188" from-port="0" to-layer="192" to-port="1" />
		<edge from-layer="189" from-port="0" to-layer="192" to-port="2" />
		<edge from-layer="190" from-port="0" to-layer="192" to-port="3" />
		<edge from-layer="191" from-port="0" to-layer="192" to-port="4" />
		<edge from-layer="192" from-port="5" to-layer="194" to-port="0" />
		<edge from-layer="192" from-port="5" to-layer="302" to-port="2" />
		<edge from-layer="192" from-port="5" to-layer="296" to-port="2" />
		<edge from-layer="193" from-port="0" to-layer="194" to-port="1" />
		<edge from-layer="194" from-port="2" to-layer="196" to-port="0" />
		<edge from-layer="195" from-port="0" to-layer="196" to-port="1" />
		<edge from-layer="196" from-port="2" to-layer="206" to-port="2" />
		<edge from-layer="196" from-port="2" to-layer="289" to-port="1" />
		<edge from-layer="196" from-port="2" to-layer="280" to-port="1" />
		<edge from-layer="197" from-port="0" to-layer="201" to-port="1" />
		<edge from-layer="198" from-port="0" to-layer="201" to-port="2" />
		<edge from-layer="199" from-port="0" to-layer="201" to-port="3" />
		<edge from-layer="200" from-port="0" to-layer="201" to-port="4" />
		<edge from-layer="201" from-port="5" to-layer="284" to-port="3" />
		<edge from-layer="201" from-port="5" to-layer="289" to-port="3" />
		<edge from-layer="201" from-port="5" to-layer="296" to-port="1" />
		<edge from-layer="201" from-port="5" to-layer="203" to-port="0" />
		<edge from-layer="201" from-port="5" to-layer="302" to-port="3" />
		<edge from-layer="202" from-port="0" to-layer="203" to-port="1" />
		<edge from-layer="203" from-port="2" to-layer="205" to-port="0" />
		<edge from-layer="204" from-port="0" to-layer="205" to-port="1" />
		<edge from-layer="205" from-port="2" to-layer="277" to-port="3" />
		<edge from-layer="205" from-port="2" to-layer="206" to-port="3" />
		<edge from-layer="206" from-port="4" to-layer="208" to-port="1" />
		<edge from-layer="207" from-port="0" to-layer="208" to-port="2" />
		<edge from-layer="208" from-port="3" to-layer="213" to-port="0" />
		<edge from-layer="209" from-port="0" to-layer="213" to-port="1" />
		<edge from-layer="210" from-port="0" to-layer="213" to-port="2" />
		<edge from-layer="211" from-port="0" to-layer="213" to-port="3" />
		<edge from-layer="212" from-port="0" to-layer="213" to-port="4" />
		<edge from-layer="213" from-port="5" to-layer="214" to-port="0" />
		<edge from-layer="214" from-port="1" to-layer="215" to-port="0" />
		<edge from-layer="215" from-port="1" to-layer="218" to-port="0" />
		<edge from-layer="216" from-port="0" to-layer="217" to-port="0" />
		<edge from-layer="217" from-port="1" to-layer="218" to-port="1" />
		<edge from-layer="218" from-port="2" to-layer="220" to-port="0" />
		<edge from-layer="219" from-port="0" to-layer="220" to-port="1" />
		<edge from-layer="220" from-port="2" to-layer="221" to-port="0" />
		<edge from-layer="221" from-port="2" to-layer="226" to-port="0" />
		<edge from-layer="222" from-port="0" to-layer="226" to-port="1" />
		<edge from-layer="223" from-port="0" to-layer="226" to-port="2" />
		<edge from-layer="224" from-port="0" to-layer="226" to-port="3" />
		<edge from-layer="225" from-port="0" to-layer="226" to-port="4" />
		<edge from-layer="226" from-port="5" to-layer="227" to-port="0" />
		<edge from-layer="227" from-port="1" to-layer="228" to-port="0" />
		<edge from-layer="228" from-port="1" to-layer="231" to-port="0" />
		<edge from-layer="229" from-port="0" to-layer="230" to-port="0" />
		<edge from-layer="230" from-port="1" to-layer="231" to-port="1" />
		<edge from-layer="231" from-port="2" to-layer="233" to-port="0" />
		<edge from-layer="232" from-port="0" to-layer="233" to-port="1" />
		<edge from-layer="233" from-port="2" to-layer="245" to-port="0" />
		<edge from-layer="234" from-port="0" to-layer="235" to-port="0" />
		<edge from-layer="235" from-port="1" to-layer="240" to-port="0" />
		<edge from-layer="236" from-port="0" to-layer="237" to-port="0" />
		<edge from-layer="237" from-port="1" to-layer="239" to-port="0" />
		<edge from-layer="238" from-port="0" to-layer="239" to-port="1" />
		<edge from-layer="239" from-port="2" to-layer="240" to-port="1" />
		<edge from-layer="240" from-port="2" to-layer="244" to-port="0" />
		<edge from-layer="241" from-port="0" to-layer="243" to-port="0" />
		<edge from-layer="242" from-port="0" to-layer="243" to-port="1" />
		<edge from-layer="243" from-port="2" to-layer="244" to-port="1" />
		<edge from-layer="244" from-port="2" to-layer="245" to-port="1" />
		<edge from-layer="245" from-port="2" to-layer="254" to-port="0" />
		<edge from-layer="245" from-port="2" to-layer="261" to-port="0" />
		<edge from-layer="246" from-port="0" to-layer="247" to-port="0" />
		<edge from-layer="247" from-port="1" to-layer="251" to-port="0" />
		<edge from-layer="248" from-port="0" to-layer="250" to-port="0" />
		<edge from-layer="249" from-port="0" to-layer="250" to-port="1" />
		<edge from-layer="250" from-port="2" to-layer="251" to-port="1" />
		<edge from-layer="251" from-port="2" to-layer="260" to-port="0" />
		<edge from-layer="251" from-port="2" to-layer="253" to-port="0" />
		<edge from-layer="252" from-port="0" to-layer="259" to-port="0" />
		<edge from-layer="252" from-port="0" to-layer="258" to-port="0" />
		<edge from-layer="253" from-port="1" to-layer="259" to-port="1" />
		<edge from-layer="254" from-port="1" to-layer="255" to-port="0" />
		<edge from-layer="255" from-port="1" to-layer="257" to-port="0" />
		<edge from-layer="256" from-port="0" to-layer="257" to-port="1" />
		<edge from-layer="257" from-port="2" to-layer="258" to-port="1" />
		<edge from-layer="258" from-port="2" to-layer="259" to-port="2" />
		<edge from-layer="259" from-port="3" to-layer="260" to-port="1" />
		<edge from-layer="260" from-port="2" to-layer="261" to-port="1" />
		<edge from-layer="261" from-port="2" to-layer="266" to-port="0" />
		<edge from-layer="262" from-port="0" to-layer="266" to-port="1" />
		<edge from-layer="263" from-port="0" to-layer="266" to-port="2" />
		<edge from-layer="264" from-port="0" to-layer="266" to-port="3" />
		<edge from-layer="265" from-port="0" to-layer="266" to-port="4" />
		<edge from-layer="266" from-port="5" to-layer="267" to-port="0" />
		<edge from-layer="267" from-port="1" to-layer="268" to-port="0" />
		<edge from-layer="268" from-port="1" to-layer="271" to-port="0" />
		<edge from-layer="269" from-port="0" to-layer="270" to-port="0" />
		<edge from-layer="270" from-port="1" to-layer="271" to-port="1" />
		<edge from-layer="271" from-port="2" to-layer="273" to-port="0" />
		<edge from-layer="272" from-port="0" to-layer="273" to-port="1" />
		<edge from-layer="273" from-port="2" to-layer="278" to-port="0" />
		<edge from-layer="274" from-port="0" to-layer="277" to-port="0" />
		<edge from-layer="275" from-port="0" to-layer="277" to-port="1" />
		<edge from-layer="276" from-port="0" to-layer="277" to-port="2" />
		<edge from-layer="277" from-port="4" to-layer="278" to-port="1" />
		<edge from-layer="278" from-port="2" to-layer="286" to-port="0" />
		<edge from-layer="279" from-port="0" to-layer="284" to-port="0" />
		<edge from-layer="280" from-port="2" to-layer="282" to-port="0" />
		<edge from-layer="281" from-port="0" to-layer="282" to-port="1" />
		<edge from-layer="282" from-port="2" to-layer="284" to-port="1" />
		<edge from-layer="283" from-port="0" to-layer="284" to-port="2" />
		<edge from-layer="284" from-port="4" to-layer="286" to-port="1" />
		<edge from-layer="285" from-port="0" to-layer="286" to-port="2" />
		<edge from-layer="286" from-port="3" to-layer="290" to-port="0" />
		<edge from-layer="287" from-port="0" to-layer="289" to-port="0" />
		<edge from-layer="288" from-port="0" to-layer="289" to-port="2" />
		<edge from-layer="289" from-port="4" to-layer="290" to-port="1" />
		<edge from-layer="290" from-port="2" to-layer="292" to-port="0" />
		<edge from-layer="291" from-port="0" to-layer="292" to-port="1" />
		<edge from-layer="292" from-port="2" to-layer="298" to-port="0" />
		<edge from-layer="293" from-port="0" to-layer="294" to-port="1" />
		<edge from-layer="294" from-port="2" to-layer="296" to-port="0" />
		<edge from-layer="295" from-port="0" to-layer="296" to-port="3" />
		<edge from-layer="296" from-port="4" to-layer="298" to-port="1" />
		<edge from-layer="297" from-port="0" to-layer="298" to-port="2" />
		<edge from-layer="298" from-port="3" to-layer="300" to-port="0" />
		<edge from-layer="299" from-port="0" to-layer="300" to-port="1" />
		<edge from-layer="300" from-port="2" to-layer="303" to-port="0" />
		<edge from-layer="301" from-port="0" to-layer="302" to-port="1" />
		<edge from-layer="302" from-port="4" to-layer="303" to-port="1" />
		<edge from-layer="303" from-port="2" to-layer="304" to-port="0" />
		<edge from-layer="304" from-port="1" to-layer="305" to-port="0" />
	</edges>
	<rt_info>
		<info name="OpenVINO Runtime" value="2026.5.1-23908-ab249a03430-releases/2026/5.1" />
		<framework>
			<AUG_METHOD value="&quot;stepscaling&quot;" />
			<CHANNEL_ORDER value="&quot;BGR&quot;" />
			<CLASS_NAMES value="[]" />
			<CROP_RATIO value="0.875" />
			<END_TO_END value="false" />
			<EVAL_CROP_SIZE value="[32, 32]" />
			<FIX_RESIZE_SIZE value="[512, 512]" />
			<IMAGE_TYPE value="&quot;rgb&quot;" />
			<INF_RESIZE_VALUE value="500" />
			<MEAN value="[0.5, 0.5, 0.5]" />
			<NUM_SEGMENTS value="1" />
			<STD value="[0.5, 0.5, 0.5]" />
			<TASK value="&quot;segmentation&quot;" />
			<TO_RGB value="false" />
		</framework>
	</rt_info>
</net>