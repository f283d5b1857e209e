// Segment one image with an exported model.xml, with the preprocessing that the file itself states.
//
//     segment model.xml image.ppm mask.pgm
//
// The image is a binary PPM of a size that the network takes. docs/devices.md says how to build this.
#include <fstream>
#include <iostream>
#include <openvino/runtime/core.hpp>
#include <sstream>

// A setting of deploy.yaml, as JSON.
std::string setting(const ov::Model& model, const std::string& name) {
    return model.get_rt_info<std::string>("framework", name);
}

std::vector<float> three_numbers(const std::string& json) {
    std::istringstream text(json);
    std::vector<float> numbers(3);
    char separator;
    for (float& number : numbers) text >> separator >> number;
    return numbers;
}

int main(int argc, char** argv) try {
    if (argc != 4) throw std::runtime_error("usage: segment model.xml image.ppm mask.pgm");
    std::ifstream file(argv[2], std::ios::binary);
    std::string magic;
    size_t width = 0, height = 0, white = 0;
    file >> magic >> width >> height >> white;
    const size_t area = width * height;
    std::vector<unsigned char> rgb(3 * area);
    file.ignore().read(reinterpret_cast<char*>(rgb.data()), rgb.size());
    if (!file || magic != "P6" || white != 255) throw std::runtime_error("the image is not an 8-bit binary PPM");

    ov::Core core;
    const auto model = core.read_model(argv[1]);
    const auto mean = three_numbers(setting(*model, "MEAN")), deviation = three_numbers(setting(*model, "STD"));
    const bool takes_rgb = setting(*model, "CHANNEL_ORDER") == "\"RGB\"";
    model->reshape(ov::Shape{1, 3, height, width});
    auto compiled = core.compile_model(model, "CPU", ov::hint::inference_precision(ov::element::f32));
    auto request = compiled.create_infer_request();

    float* input = request.get_input_tensor().data<float>();
    for (size_t channel = 0; channel < 3; ++channel)
        for (size_t at = 0; at < area; ++at) {
            const float pixel = rgb[3 * at + (takes_rgb ? channel : 2 - channel)];
            input[channel * area + at] = (pixel / 255 - mean[channel]) / deviation[channel];
        }
    request.infer();

    ov::Tensor output = request.get_output_tensor();
    const size_t classes = output.get_shape()[1];
    if (output.get_size() != classes * area) throw std::runtime_error("the model gives no scores for each pixel");
    const float* scores = output.data<float>();
    std::ofstream mask(argv[3], std::ios::binary);
    mask << "P5\n" << width << ' ' << height << "\n255\n";
    for (size_t at = 0; at < area; ++at) {
        size_t best = 0;
        for (size_t label = 1; label < classes; ++label)
            if (scores[label * area + at] > scores[best * area + at]) best = label;
        mask.put(static_cast<char>(best));
    }
    if (!mask.flush()) throw std::runtime_error("the mask cannot be written");
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
