#!/bin/bash
sed -i s/xrange/range/ squares.py
