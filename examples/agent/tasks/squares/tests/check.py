import unittest

from squares import squares


class Port(unittest.TestCase):
    def test_squares(self):
        self.assertEqual(squares(3), [0, 1, 4])


unittest.main()
