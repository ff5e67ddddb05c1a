weft_protocol(sdp_bridge USES sdp bridge)
