// Farm draws the Mandelbrot set, with each line as a task for whichever worker is idle. The
// workers are the other ranks, and any that -grow adds while the program runs.
//
//	mpiexec -n 4 farm [-lines N] [-grow WORKERS]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/bits"

	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/pool"
)

// A line is the task of drawing so many characters at one height.
type line struct {
	Y     float64
	Width int
}

func main() {
	height := flag.Int("lines", 25, "the height of the picture")
	extra := flag.Int("grow", 0, "spawn this many more workers")
	flag.Parse()
	lines := func(yield func(line) bool) {
		for i := range *height {
			y := 1.2 - 2.4*(float64(i)+0.5)/float64(*height)
			if !yield(line{y, 3 * *height}) {
				return
			}
		}
	}
	mpi.Main(func(ctx context.Context, world *mpi.Comm) error {
		return pool.Run(ctx, world, draw, func(p *pool.Pool[line, string]) error {
			if *height < 1 || *height > 1<<16 || *extra < 0 {
				return errors.New("-lines must be from 1 to 65536, and -grow at least 0")
			}
			if *extra > 0 {
				if err := p.Grow(ctx, mpi.Cmd{N: *extra}); err != nil {
					return err
				}
			}
			for text, err := range p.Map(ctx, lines) {
				if err != nil {
					return err
				}
				fmt.Println(text)
			}
			return nil
		})
	})
}

// draw shades each point by how long its orbit takes to escape.
func draw(ctx context.Context, l line) (string, error) {
	const shades = "    .:-=+*%#"
	text := make([]byte, l.Width)
	for i := range text {
		c, steps := complex(-2.2+3*float64(i)/float64(l.Width), l.Y), uint(0)
		for z := c; steps < 1024 && real(z)*real(z)+imag(z)*imag(z) < 4; steps++ {
			z = z*z + c
		}
		text[i] = shades[bits.Len(steps)]
	}
	return string(text), ctx.Err()
}
