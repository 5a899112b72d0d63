package service

import (
	"bytes"
	"encoding/json"
	"runtime"
	"sync"
	"weak"

	"headway/syncer/api"
)

// maskedApps has the masked form of each snapshot that is still in use, or nil if that is the snapshot itself.
// Lists go over every app at every push, and pages tell a change by the pointer.
var maskedApps sync.Map

func maskedApp(app *api.Application) *api.Application {
	key := weak.Make(app)
	value, known := maskedApps.Load(key)
	if !known {
		masked := app.Masked()
		if masked == app {
			masked = nil
		}
		if value, known = maskedApps.LoadOrStore(key, masked); !known {
			runtime.AddCleanup(app, func(key weak.Pointer[api.Application]) { maskedApps.Delete(key) }, key)
		}
	}
	if masked, _ := value.(*api.Application); masked != nil {
		return masked
	}
	return app
}

// redacted returns an object that cannot be edited here, or a copy of it with no credentials in its URLs.
func redacted[T any](object *T) *T {
	data, err := json.Marshal(object)
	clean := api.RedactJSON(data)
	if err == nil && bytes.Equal(clean, data) {
		return object
	}
	copied := new(T)
	_ = json.Unmarshal(clean, copied) // Only strings were changed, and an empty object would give nothing away.
	return copied
}
