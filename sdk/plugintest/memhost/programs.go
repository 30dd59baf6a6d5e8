package memhost

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"keelson.dev/keelson/sdk"
)

// Programs implements [sdk.Programs]. It starts no process, and has only the
// programs that were given to Handle.
type Programs struct {
	core  *core
	fakes map[string]FakeProgram
}

// FakeProgram returns a program's output, and an [*sdk.ExitError] if it fails.
// It may change the device, as the real program would.
type FakeProgram func(ctx context.Context, program sdk.Program) ([]byte, error)

// Handle installs a program, by the Name that the plugin gives. The name ""
// stands for all that have no fake of their own.
func (p *Programs) Handle(name string, fake FakeProgram) {
	defer p.core.lock()()
	p.fakes[name] = fake
}

// Run calls the program's fake, and logs a write even if it fails.
func (p *Programs) Run(ctx context.Context, program sdk.Program) ([]byte, error) {
	return p.call(ctx, "Programs.Run", program, func() {
		unlock := p.core.lock()
		p.core.wrote("run %s", program)
		unlock()
		p.core.tell(ctx, "after Programs.Run")
	})
}

// Query calls the program's fake.
func (p *Programs) Query(ctx context.Context, program sdk.Program) ([]byte, error) {
	return p.call(ctx, "Programs.Query", program, func() {})
}

// call runs the fake outside the lock, so that it can use the device's setters.
func (p *Programs) call(ctx context.Context, method string, program sdk.Program, ran func()) ([]byte, error) {
	fake, err := ask(ctx, p.core, method, func() (FakeProgram, error) {
		if name := program.Name; !path.IsAbs(name) && (name == "" || strings.ContainsAny(name, "/ ")) {
			return nil, sdk.Permanent(errors.New("give a program's name or absolute path in Name, and the rest in Args"))
		}
		for _, name := range []string{program.Name, ""} {
			if fake := p.fakes[name]; fake != nil {
				return fake, nil
			}
		}
		return nil, fmt.Errorf("program %s: %w; fake it with device.Programs.Handle", program.Name, sdk.ErrNotFound)
	})
	if err != nil {
		return nil, err
	}
	defer ran()
	output, err := fake(ctx, program)
	if err != nil {
		return output, fmt.Errorf("run `%s`: %w", program, err)
	}
	return output, nil
}
