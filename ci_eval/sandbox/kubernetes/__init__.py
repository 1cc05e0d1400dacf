"""Jobs as pods. The cluster schedules them; the cap, the cache and the keys stay in this process."""
