"""Relaying products between Rainshed sites over HTTP.

Products travel in batches called parcels, whose format is in `parcels.py`. `sending.py` is the
upstream end of a link and `receiving.py` the downstream end. `links.py` has the clients that
request or push parcels; the routes that answer them are in `server/relay.py`. `log.py` reads the
log of products, and `link_table.py` keeps each link's position in it.
"""
