package application

import (
	"encoding/json"

	"github.com/klauspost/compress/snappy"

	"headway/syncer/api"
	"headway/syncer/model"
)

// packedAttempts are the steps of an operation that has succeeded. Every replica holds them for every app,
// and they are seldom read, so they stay compressed until they are.
type packedAttempts []byte

// pack returns the app without what it has packed.
func pack(app *model.App) (*model.App, packedAttempts) {
	if app.Operation == nil || app.Operation.Phase != api.Succeeded {
		return app, nil
	}
	data, err := json.Marshal(app.Operation.Attempts)
	if err != nil {
		return app, nil
	}
	return withAttempts(app, nil), snappy.Encode(nil, data)
}

func (p packedAttempts) unpackInto(app *model.App) *model.App {
	var attempts []model.Attempt
	if data, err := snappy.Decode(nil, p); err != nil || json.Unmarshal(data, &attempts) != nil {
		return app // Nothing was packed.
	}
	return withAttempts(app, attempts)
}

func withAttempts(app *model.App, attempts []model.Attempt) *model.App {
	changed, op := *app, *app.Operation
	changed.Operation, op.Attempts = &op, attempts
	return &changed
}
