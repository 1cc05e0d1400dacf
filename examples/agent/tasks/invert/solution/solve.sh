#!/bin/bash
sed -i s/iteritems/items/ invert.py
