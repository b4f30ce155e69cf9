#pragma once

/* Calls a function, and prints how many instructions and how much stack it took. */
void measure(void (*function)(void));
