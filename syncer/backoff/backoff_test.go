package backoff

import (
	"math"
	"testing"
	"time"
)

func TestDelaysGrowToTheirLimit(t *testing.T) {
	doubling := Policy{First: time.Second, Limit: 10 * time.Second}
	for _, test := range []struct {
		policy   Policy
		failures int
		want     time.Duration
	}{
		{doubling, 0, time.Second},
		{doubling, 1, time.Second},
		{doubling, 4, 8 * time.Second},
		{doubling, 5, 10 * time.Second},
		{doubling, math.MaxInt, 10 * time.Second},
		{Policy{First: 2 * time.Second, Limit: time.Hour, Factor: 3}, 3, 18 * time.Second},
		{Policy{First: time.Second, Limit: time.Hour, Factor: 1}, 50, time.Second},
		{Policy{First: time.Minute, Limit: time.Second}, 1, time.Second},
	} {
		if got := test.policy.After(test.failures); got != test.want {
			t.Errorf("%+v after %d failures: got %s, want %s", test.policy, test.failures, got, test.want)
		}
	}
}
