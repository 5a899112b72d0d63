package service

import (
	"fmt"
	"testing"
	"time"

	"headway/syncer/model"
)

func TestDeploysAreSummedByDayAppAndCause(t *testing.T) {
	from := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	deploy := func(app string, hour int, took time.Duration, result string) model.Outcome {
		start := from.Add(time.Duration(hour) * time.Hour)
		return model.Outcome{App: app, StartedAt: start, FinishedAt: start.Add(took), Succeeded: result == "ok", Terminated: result == "stopped", Cause: result}
	}
	got := sumUp([]model.Outcome{
		deploy("shop", 1, time.Minute, "ok"), deploy("shop", 20, 0, "ImagePull"), deploy("shop", 21, 0, "ImagePull"),
		deploy("db", 22, 0, "Crash"), deploy("db", 23, 0, "stopped"), deploy("shop", 25, 3*time.Minute, "ok"),
	}, from, 3)
	describe := func(tallies ...*Tally) (text string) {
		for _, t := range tallies {
			took, _ := t.Duration()
			recovery, _ := t.Recovery()
			text += fmt.Sprintf("[%s %d/%d %s %s]", t.Name, t.Failed, t.Total(), took, recovery)
		}
		return text
	}
	for want, text := range map[string]string{
		"[ 3/6 2m0s 5h3m0s]": describe(&got.All),
		"[2026-01-01 3/5 1m0s 5h3m0s][2026-01-02 0/1 3m0s 0s][2026-01-03 0/0 0s 0s]": describe(got.Days...),
		"[shop 2/4 2m0s 5h3m0s][db 1/2 0s 0s]":                                       describe(got.Apps...),
		"[ImagePull 2/2 0s 0s][Crash 1/1 0s 0s]":                                     describe(got.Causes...),
		"1 not recovered":                                                            fmt.Sprint(got.Unrecovered, " not recovered"),
	} {
		if text != want {
			t.Errorf("got %s, want %s", text, want)
		}
	}
}
