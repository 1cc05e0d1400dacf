import unittest

from invert import invert


class Port(unittest.TestCase):
    def test_invert(self):
        self.assertEqual(invert({"a": 1}), {1: "a"})


unittest.main()
