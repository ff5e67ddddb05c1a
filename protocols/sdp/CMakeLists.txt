weft_protocol(sdp)
