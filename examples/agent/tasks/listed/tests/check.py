import unittest

from listed import listed


class Port(unittest.TestCase):
    def test_listed(self):
        self.assertEqual(listed("ab"), ["ab"])


unittest.main()
