/*
 * paths.h
 *	  Giving a windowed query the pane plan.
 */
#ifndef WINDOWING_PATHS_H
#define WINDOWING_PATHS_H

extern bool enable_panes;

extern void paths_init(void);

#endif
