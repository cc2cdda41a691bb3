"""transformers' D-FINE in the published N and X shapes: the oracle for our network, and its speed peer."""

from transformers import DFineConfig, DFineForObjectDetection, HGNetV2Config

NANO = {
    "backbone": {
        "stem_channels": [3, 16, 16],
        "stage_in_channels": [16, 64, 256, 512],
        "stage_mid_channels": [16, 32, 64, 128],
        "stage_out_channels": [64, 256, 512, 1024],
        "hidden_sizes": [64, 256, 512, 1024],
        "stage_num_blocks": [1, 1, 2, 1],
        "stage_numb_of_layers": [3, 3, 3, 3],
        "use_learnable_affine_block": True,
        "out_indices": [3, 4],
    },
    "detector": {
        "encoder_in_channels": [512, 1024],
        "feat_strides": [16, 32],
        "encode_proj_layers": [1],
        "encoder_hidden_dim": 128,
        "encoder_ffn_dim": 512,
        "hidden_expansion": 0.34,
        "depth_mult": 0.5,
        "d_model": 128,
        "decoder_in_channels": [128, 128],
        "decoder_ffn_dim": 512,
        "num_feature_levels": 2,
        "decoder_n_points": [6, 6],
        "decoder_layers": 3,
    },
}
EXTRA_LARGE = {
    "backbone": {
        "stem_channels": [3, 32, 64],
        "stage_in_channels": [64, 128, 512, 1024],
        "stage_mid_channels": [64, 128, 256, 512],
        "stage_out_channels": [128, 512, 1024, 2048],
        "hidden_sizes": [128, 512, 1024, 2048],
        "stage_num_blocks": [1, 2, 5, 2],
        "stage_numb_of_layers": [6, 6, 6, 6],
        "out_indices": [2, 3, 4],
    },
    "detector": {
        "encoder_hidden_dim": 384,
        "encoder_ffn_dim": 2048,
        "decoder_in_channels": [384, 384, 384],
        "decoder_n_points": [3, 6, 3],
        "reg_scale": 8.0,
    },
}


def transformers_dfine(size, classes=6, **settings):
    shape = {"n": NANO, "x": EXTRA_LARGE}[size]
    backbone = HGNetV2Config(**shape["backbone"])
    config = DFineConfig(backbone_config=backbone, num_labels=classes, **shape["detector"], **settings)
    return DFineForObjectDetection(config)
