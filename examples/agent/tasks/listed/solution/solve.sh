#!/bin/bash
sed -i s/basestring/str/ listed.py
