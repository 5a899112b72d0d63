package health

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/parse"

	"headway/syncer/api"
	"headway/syncer/model"
)

// scriptTimeout is for a library call that never returns. A script's own loops meet the step limit long before.
const scriptTimeout = 5 * time.Second

var errTimeout = fmt.Errorf("it did not end within %s", scriptTimeout)

// script is one compiled Lua rule.
type script struct {
	target string
	code   *lua.FunctionProto
	err    error
	// seesGeneration is a guess, which only decides whether a wave pauses before it trusts the verdict.
	seesGeneration bool
	// abandoned counts runs that passed the deadline and still go on. No more start meanwhile.
	abandoned atomic.Int32
}

func compile(target, source string) *script {
	s := &script{target: target, seesGeneration: strings.Contains(source, "observedGeneration")}
	chunk, err := parse.Parse(strings.NewReader(source), "script")
	if err == nil {
		s.code, err = lua.Compile(chunk, "script")
	}
	s.err = err
	return s
}

func (s *script) failure(err error) error {
	line, _, _ := strings.Cut(err.Error(), "\n") // The rest is a stack trace.
	return fmt.Errorf("the health script for %s in argocd-cm failed: %s", s.target, strings.Join(strings.Fields(line), " "))
}

func (s *script) judge(obj fields) Result {
	health, err := s.run(obj)
	if err != nil {
		err = s.failure(err)
		return Result{Health: model.Health{Status: api.HealthUnknown, Message: err.Error()}, Gates: true, Err: err}
	}
	gates := health.Status != ""
	return Result{Health: health, Gates: gates, Blind: gates && !s.seesGeneration}
}

func (s *script) run(obj fields) (model.Health, error) {
	if s.err != nil {
		return model.Health{}, s.err
	}
	if s.abandoned.Load() > 0 {
		return model.Health{}, errTimeout
	}
	state := newSandbox()
	state.SetGlobal("obj", toLua(state, map[string]any(obj)))
	state.Push(state.NewFunctionFromProto(s.code))
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		err = state.PCall(0, 1, nil)
	}()
	select {
	case <-done:
		if err != nil {
			return model.Health{}, err
		}
		return fromLua(state.Get(-1))
	case <-time.After(scriptTimeout):
		s.abandoned.Add(1)
		go func() {
			<-done
			s.abandoned.Add(-1)
		}()
		return model.Health{}, errTimeout
	}
}

func toLua(state *lua.LState, value any) lua.LValue {
	switch value := value.(type) {
	case map[string]any:
		table := state.CreateTable(0, len(value))
		// pairs goes by the order of insertion, and a message that changed with each run would be a write each time.
		for _, key := range slices.Sorted(maps.Keys(value)) {
			table.RawSetString(key, toLua(state, value[key]))
		}
		return table
	case []any:
		table := state.CreateTable(len(value), 0)
		for _, item := range value {
			table.Append(toLua(state, item))
		}
		return table
	case string:
		return lua.LString(value)
	case bool:
		return lua.LBool(value)
	case int64:
		return lua.LNumber(value)
	case float64:
		return lua.LNumber(value)
	}
	return lua.LNil
}

// maxScriptMessage keeps a script from filling the app's status.
const maxScriptMessage = 2000

func fromLua(value lua.LValue) (model.Health, error) {
	if value == lua.LNil {
		return model.Health{}, nil
	}
	table, ok := value.(*lua.LTable)
	if !ok {
		return model.Health{}, errors.New("it must return a table with status and message, but returned a " + value.Type().String())
	}
	status := api.HealthCode(lua.LVAsString(table.RawGetString("status")))
	switch {
	case status == "":
		return model.Health{}, nil
	case !valid(status):
		return model.Health{Status: api.HealthUnknown, Message: fmt.Sprintf("its health script returned the status %.40q, which does not exist", status)}, nil
	}
	message := cmp.Or(lua.LVAsString(table.RawGetString("message")), "its health script says "+string(status))
	return model.Health{Status: status, Message: fmt.Sprintf("%.*s", maxScriptMessage, message)}, nil
}
