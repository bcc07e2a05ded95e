"""The Transformer-encoder-BiLSTM estimator for weather variables.

It follows the buoy paper, "Intelligent quality control method for marine buoy data based on
transformer encoder and BiLSTM". docs/buoys.md lists the departures from that paper.
"""
