package generators

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"headway/syncer/internal/script/isolate"
)

// maxHeld bounds what one expansion keeps in Headway's own process: rendered text, and the parameters that a matrix multiplies.
const maxHeld = 256 << 20

var errTooLarge = fmt.Errorf("the ApplicationSet's parameters and apps take more than %d MiB. Narrow its generators, or split the ApplicationSet", maxHeld>>20)

// endsTheRun reports an error that every further result would only repeat, at the same cost.
func endsTheRun(err error) bool {
	_, stopped := errors.AsType[*isolate.StoppedError](err)
	return stopped || errors.Is(err, errTooLarge)
}

func (r *run) hold(size int) error {
	if r.held += size; r.held > maxHeld {
		return errTooLarge
	}
	return nil
}

// fillEach renders the strings of value for each result in turn, and yields the outcome as JSON.
// It returns an error that ends the rendering for all remaining results.
func (r *run) fillEach(ctx context.Context, value any, results []params, yield func(i int, filled []byte, err error)) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	inChild, renderer := r.set.Spec.GoTemplate && bytes.Contains(data, []byte("{{")), newRenderer(false, nil)
	for done := 0; done < len(results); {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		var some []rendering
		if !inChild {
			some = []rendering{renderer.render(value, results[done])}
		} else if some, err = r.renderInChild(ctx, data, results[done:]); err != nil {
			return err
		}
		for _, one := range some {
			if err := r.hold(len(one.Value) + len(one.Error)); err != nil {
				return err
			}
			var failure error
			if one.Error != "" {
				failure = errors.New(one.Error)
			}
			yield(done, one.Value, failure)
			done++
		}
	}
	return nil
}

// fillOne is fillEach for one result.
func (r *run) fillOne(ctx context.Context, value any, p params, into any) error {
	var failure error
	err := r.fillEach(ctx, value, []params{p}, func(_ int, filled []byte, err error) {
		if failure = err; err == nil {
			failure = unmarshal(filled, into)
		}
	})
	return errors.Join(err, failure)
}

// weight is roughly the memory that a copy of a value takes. Copies share their strings.
func weight(value any) int {
	const entry = 48
	total := entry
	switch value := value.(type) {
	case map[string]any:
		for _, item := range value {
			total += weight(item)
		}
	case []any:
		for _, item := range value {
			total += weight(item)
		}
	}
	return total
}
