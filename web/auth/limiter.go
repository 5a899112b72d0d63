package auth

import (
	"maps"
	"net/netip"
	"sync"
	"time"
)

const (
	guessWindow     = 5 * time.Minute
	guessesPerName  = 5
	guessesPerPlace = 50
	// maxTallies bounds memory. Filling it takes 200 addresses.
	maxTallies = 10_000
)

// limiter counts wrong passwords by user name and by source.
type limiter struct {
	mu      sync.Mutex
	tallies map[tallyKey]tally
	swept   time.Time
}

// tallyKey has either a name or a place.
type tallyKey struct {
	name  string
	place netip.Prefix
}

type tally struct {
	count int
	last  time.Time
	// refused marks one that has turned a guess away.
	refused bool
}

func newLimiter() *limiter { return &limiter{tallies: map[tallyKey]tally{}} }

func guessKeys(name, address string) (byName, byPlace tallyKey) {
	// One IPv6 customer has a whole /64. An address that cannot be read falls in with all others of its sort.
	ip, _ := netip.ParseAddr(address)
	ip = ip.Unmap()
	place, _ := ip.Prefix(min(ip.BitLen(), 64))
	return tallyKey{name: "=" + cut(name, 256)}, tallyKey{place: place}
}

// take counts a guess as wrong before it is checked, so that parallel ones
// cannot slip past the limit. It reports whether the guess may be made. A live
// tally is never evicted: with no room, a name that has no account is not
// counted, which costs nothing, and one that has is counted all the same.
func (l *limiter) take(name, address string, exists bool, now time.Time) bool {
	byName, byPlace := guessKeys(name, address)
	l.mu.Lock()
	defer l.mu.Unlock()
	if now.Sub(l.swept) > time.Second {
		maps.DeleteFunc(l.tallies, func(_ tallyKey, t tally) bool { return now.Sub(t.last) >= guessWindow })
		l.swept = now
	}
	if l.tallies[byName].count >= guessesPerName || l.tallies[byPlace].count >= guessesPerPlace {
		return false
	}
	l.add(byName, exists, now)
	l.add(byPlace, false, now)
	return true
}

// firstRefusal is true once for each lockout, so that guessing cannot fill the audit trail.
func (l *limiter) firstRefusal(name, address string) bool {
	byName, byPlace := guessKeys(name, address)
	l.mu.Lock()
	defer l.mu.Unlock()
	key := byPlace
	if l.tallies[byName].count >= guessesPerName {
		key = byName
	}
	t, known := l.tallies[key]
	if !known || t.refused {
		return false
	}
	t.refused = true
	l.tallies[key] = t
	return true
}

func (l *limiter) add(key tallyKey, always bool, now time.Time) {
	if old, known := l.tallies[key]; known || always || len(l.tallies) < maxTallies {
		l.tallies[key] = tally{count: old.count + 1, last: now}
	}
}

// forgive undoes take for a guess that was right. It clears the name, but not what else the source has tried.
func (l *limiter) forgive(name, address string) {
	byName, byPlace := guessKeys(name, address)
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.tallies, byName)
	if old, known := l.tallies[byPlace]; known {
		l.tallies[byPlace] = tally{count: max(old.count-1, 0), last: old.last}
	}
}
